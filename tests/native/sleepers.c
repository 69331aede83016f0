/* The native half of Sleepers.java: calls that a ptrace stop makes fail with EINTR, and one that it can't stop. */

#define _GNU_SOURCE
#include <errno.h>
#include <jni.h>
#include <signal.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/sem.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

static const struct timespec DAY = {.tv_sec = 86400};

/* A socket with a timeout, bound to a file in the working directory. */
static int bound(int type, const char *path) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    struct timeval timeout = {.tv_sec = DAY.tv_sec};
    int fd = socket(AF_UNIX, type, 0);
    strcpy(address.sun_path, path);
    bind(fd, (struct sockaddr *)&address, sizeof address);
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
    return fd;
}

static int call(const char *name, int semaphore) {
    char byte;
    if (!strcmp(name, "recv")) {
        return recv(bound(SOCK_DGRAM, name), &byte, 1, 0);
    } else if (!strcmp(name, "read")) {
        return read(bound(SOCK_DGRAM, name), &byte, 1);
    } else if (!strcmp(name, "accept")) {
        int fd = bound(SOCK_STREAM, name);
        listen(fd, 1);
        return accept(fd, NULL, NULL);
    } else if (!strcmp(name, "epoll_wait")) {
        struct epoll_event event;
        return epoll_wait(epoll_create1(0), &event, 1, DAY.tv_sec * 1000);
    } else if (!strcmp(name, "sigtimedwait")) {
        sigset_t set;
        sigemptyset(&set);
        sigaddset(&set, SIGURG);
        pthread_sigmask(SIG_BLOCK, &set, NULL);
        return sigtimedwait(&set, NULL, &DAY);
    } else if (!strcmp(name, "semop")) {
        return semop(semaphore, &(struct sembuf){.sem_op = -1}, 1);
    }
    /* The parent sleeps uninterruptibly until the child is killed, or sees the JVM's end of the pipe close. */
    int ends[2];
    if (pipe(ends) == 0 && vfork() == 0) {
        close(ends[1]);
        _exit(read(ends[0], &byte, 1));
    }
    return 0;
}

/* Makes the call once, and returns its errno. */
JNIEXPORT jint JNICALL Java_Sleepers_sleepIn(JNIEnv *env, jclass class, jstring name, jint semaphore) {
    (void)class;
    return call((*env)->GetStringUTFChars(env, name, NULL), semaphore) < 0 ? errno : 0;
}
