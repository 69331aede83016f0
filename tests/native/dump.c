/* Runs in the emulated AArch64 machine, and writes cores to a blank disk that the host reads as a file.
 *
 *   dump DISK copy FILE        copies a core that the kernel wrote
 *   dump DISK step PID SEED    stops a process, writes a core of it, and lets it go on
 *
 * An emulator takes interrupts only at branches. To reach the instructions between them, `step` moves each thread
 * that is in generated code a little further, most often to just after a change of its stack pointer.
 */

#define _GNU_SOURCE
#include <dirent.h>
#include <elf.h>
#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/procfs.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

enum { PAGE = 4096, MOST = 2048, HEADERS = 1 << 20 };

static _Alignas(PAGE) char buffer[HEADERS];
static int disk;

static struct thread { int tid, signal; struct elf_prstatus status; } threads[MOST];
static struct mapping { unsigned long start, end, offset; char access[5], path[256]; } mappings[MOST];
static int thread_count, mapping_count;

static FILE *open_proc(int pid, const char *name) {
    char path[64];
    sprintf(path, "/proc/%d/%s", pid, name);
    FILE *file = fopen(path, "r");
    if (!file) err(1, "%s", path);
    return file;
}

static void copy(int from, off_t start, off_t end, off_t to) {
    while (start < end) {
        ssize_t got = pread(from, buffer, end - start < HEADERS ? end - start : HEADERS, start);
        if (got <= 0) return;
        if (pwrite(disk, buffer, (got + PAGE - 1) & -PAGE, to) < 0) err(1, "write");
        start += got, to += got;
    }
}

static int is_generated(unsigned long pc) {
    for (struct mapping *it = mappings; it < mappings + mapping_count; it++) {
        if (it->start <= pc && pc < it->end) return !it->path[0];
    }
    return 0;
}

/* False if the thread has ended. A signal that it was about to take is kept for when it goes on. */
static int await_stop(struct thread *thread) {
    int status;
    struct iovec registers = {thread->status.pr_reg, sizeof thread->status.pr_reg};
    if (waitpid(thread->tid, &status, __WALL) < 0 || !WIFSTOPPED(status)) return 0;
    thread->signal = WSTOPSIG(status) == SIGTRAP ? 0 : WSTOPSIG(status);
    return ptrace(PTRACE_GETREGSET, thread->tid, NT_PRSTATUS, &registers) == 0;
}

static void step(struct thread *thread) {
    const elf_greg_t *sp = &thread->status.pr_reg[31], *pc = &thread->status.pr_reg[32];
    int changes = rand() % 5, more = rand() % 2 ? rand() % 3 : rand() % 24;
    for (int budget = 400; budget-- && !thread->signal && is_generated(*pc) && (changes || more--);) {
        elf_greg_t before = *sp;
        if (ptrace(PTRACE_SINGLESTEP, thread->tid, 0, 0) || !await_stop(thread)) return;
        changes -= changes && *sp != before;
    }
}

static void stop(int pid) {
    for (int known = -1; known != thread_count;) {
        known = thread_count;
        DIR *tasks = fdopendir(fileno(open_proc(pid, "task")));
        for (struct dirent *task; (task = readdir(tasks));) {
            struct thread *thread = &threads[thread_count];
            thread->status.pr_pid = thread->tid = atoi(task->d_name);
            thread_count += thread->tid && !ptrace(PTRACE_SEIZE, thread->tid, 0, 0) &&
                            !ptrace(PTRACE_INTERRUPT, thread->tid, 0, 0) && await_stop(thread);
        }
    }
    FILE *maps = open_proc(pid, "maps");
    for (char line[512]; fgets(line, sizeof line, maps);) {
        struct mapping *it = &mappings[mapping_count++];
        sscanf(line, "%lx-%lx %4s %lx %*s %*s %255s", &it->start, &it->end, it->access, &it->offset, it->path);
    }
}

static char *note(char *at, int type, const void *data, size_t size) {
    at = mempcpy(at, &(Elf64_Nhdr){5, size, type}, sizeof(Elf64_Nhdr));
    return (char *)mempcpy(mempcpy(at, "CORE\0\0\0", 8), data, size) + (-size & 3);
}

static char *notes(char *at, int pid) {
    static unsigned long files[HEADERS / 16] = {0, PAGE}, auxv[128];
    static char names[HEADERS / 4];
    char *name = names;
    for (int i = 0; i < thread_count; i++) at = note(at, NT_PRSTATUS, &threads[i].status, sizeof threads[i].status);
    at = note(at, NT_AUXV, auxv, fread(auxv, 1, sizeof auxv, open_proc(pid, "auxv")));
    for (struct mapping *it = mappings; it < mappings + mapping_count; it++) {
        if (it->path[0] != '/') continue;
        memcpy(&files[2 + 3 * files[0]++], (unsigned long[]){it->start, it->end, it->offset / PAGE}, 24);
        name = stpcpy(name, it->path) + 1;
    }
    char *end = mempcpy(&files[2 + 3 * files[0]], names, name - names);
    return note(at, NT_FILE, files, end - (char *)files);
}

/* Pages of anonymous memory that were never touched stay holes in the disk. */
static void copy_touched(int memory, int pagemap, const struct mapping *it, off_t to) {
    size_t pages = (it->end - it->start) / PAGE;
    unsigned long *entries = calloc(pages + 1, 8);
    if (pread(pagemap, entries, pages * 8, it->start / PAGE * 8) < 0) err(1, "pagemap");
    for (size_t first = 0, last; first < pages; first = last + 1) {
        for (last = first; entries[last] >> 63; last++) {}
        copy(memory, it->start + first * PAGE, it->start + last * PAGE, to + first * PAGE);
    }
}

static void write_core(int pid) {
    static _Alignas(PAGE) struct { Elf64_Ehdr file; Elf64_Phdr segments[MOST]; char notes[HEADERS]; } head;
    int memory = fileno(open_proc(pid, "mem")), pagemap = fileno(open_proc(pid, "pagemap"));
    head.file = (Elf64_Ehdr){.e_ident = "\177ELF\2\1\1", .e_type = ET_CORE, .e_machine = EM_AARCH64, .e_version = 1,
                             .e_phoff = sizeof head.file, .e_ehsize = sizeof head.file,
                             .e_phentsize = sizeof(Elf64_Phdr), .e_phnum = mapping_count + 1};
    head.segments[0] = (Elf64_Phdr){.p_type = PT_NOTE, .p_offset = head.notes - (char *)&head,
                                    .p_filesz = notes(head.notes, pid) - head.notes};
    off_t to = HEADERS;
    for (int i = 0; i < mapping_count; i++) {
        const struct mapping *it = &mappings[i];
        int flags = (it->access[0] == 'r') * PF_R | (it->access[1] == 'w') * PF_W | (it->access[2] == 'x') * PF_X;
        size_t size = it->end - it->start, kept = flags & PF_R ? size : 0;
        if (kept && it->path[0] == '/' && (flags & PF_X || strstr(it->path, "/lib/modules"))) {
            kept = it->offset ? 0 : PAGE;
        }
        if (kept && !it->path[0]) copy_touched(memory, pagemap, it, to);
        else copy(memory, it->start, it->start + kept, to);
        head.segments[i + 1] = (Elf64_Phdr){PT_LOAD, flags, to, it->start, 0, kept, size, PAGE};
        to += kept;
    }
    if (pwrite(disk, &head, HEADERS, 0) < 0) err(1, "write");
}

int main(int count, char **words) {
    if (count < 4 || (disk = open(words[1], O_WRONLY | O_DIRECT)) < 0) err(2, "no disk");
    if (!strcmp(words[2], "copy")) {
        int core = open(words[3], O_RDONLY);
        if (core < 0) err(1, "%s", words[3]);
        for (off_t start, end = 0; (start = lseek(core, end, SEEK_DATA)) >= 0;) {
            end = lseek(core, start, SEEK_HOLE);
            copy(core, start, end, start);
        }
        return 0;
    }
    srand(atoi(words[4]));
    stop(atoi(words[3]));
    for (int i = 0; i < thread_count; i++) step(&threads[i]);
    write_core(atoi(words[3]));
    for (int i = 0; i < thread_count; i++) ptrace(PTRACE_DETACH, threads[i].tid, 0, threads[i].signal);
}
