/* The native half of Depths.java: threads that the JVM doesn't know. */

#define _GNU_SOURCE
#include <jni.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define PAGE 4096
#define HUGE_PAGE (2 << 20)

static sem_t ready;

/* Touches 128 KiB of its stack. Given `page_out`, it asks the kernel to move that to swap. */
static void *work(void *page_out) {
    char room[128 << 10];
    memset(room, 1, sizeof room);
    __asm__ volatile("" : : "r"(room) : "memory");
    if (page_out) {
        madvise((void *)(((uintptr_t)room + PAGE) & -PAGE), sizeof room - PAGE, MADV_PAGEOUT);
    }
    sem_post(&ready);
    for (;;) {
        pause();
    }
}

static void start(const char *name, pthread_attr_t *attributes, void *page_out) {
    pthread_t thread;
    pthread_create(&thread, attributes, work, page_out);
    pthread_setname_np(thread, name);
    sem_wait(&ready);
}

JNIEXPORT void JNICALL Java_Depths_startForeignThreads(JNIEnv *env, jclass class) {
    (void)env, (void)class;
    pthread_attr_t attributes;
    sem_init(&ready, 0, 0);
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 300 << 10);
    start("foreign", &attributes, NULL);
    start("swapped", &attributes, &ready);

    /* New kernels keep huge pages off the C library's stacks, so this thread brings its own. */
    char *block = mmap(NULL, 3 * HUGE_PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    char *stack = (char *)(((uintptr_t)block + HUGE_PAGE) & -HUGE_PAGE);
    mprotect(stack, HUGE_PAGE, PROT_READ | PROT_WRITE);
    madvise(stack, HUGE_PAGE, MADV_HUGEPAGE);
    pthread_attr_setstack(&attributes, stack, HUGE_PAGE);
    start("huge", &attributes, NULL);
}
