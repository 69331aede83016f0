/* `refusing CALL ERRNO COMMAND…` runs a command in a sandbox where one system call fails, as under seccomp profiles. */

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(int count, char **words) {
    if (count < 4) {
        return 125;
    }
    /* glibc forks with clone, and starts threads with clone3. */
    int call = !strcmp(words[1], "ptrace") ? SYS_ptrace
               : !strcmp(words[1], "fork") ? SYS_clone
               : !strcmp(words[1], "perf_event_open") ? SYS_perf_event_open
                                                      : SYS_process_vm_readv;
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | atoi(words[2])),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {.len = sizeof rules / sizeof *rules, .filter = rules};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program)) {
        return 125;
    }
    execv(words[3], words + 3);
    return 127;
}
