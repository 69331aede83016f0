/* The native half of Woven.java and Upcall.java. */

#define _GNU_SOURCE
#include <jni.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <unistd.h>

/* Keeps a function's frame: it is not inlined, and the tests build without tail calls. */
#define FRAME __attribute__((noipa))

static volatile int resting;
static int *volatile nowhere = (int *)0x10;
static void (*volatile no_function)(void);

FRAME static void rest(void) {
    __atomic_fetch_add(&resting, 1, __ATOMIC_SEQ_CST);
    for (;;) {
        pause();
    }
}

static inline __attribute__((always_inline)) void inlined_helper(void) {
    rest(); /* line: inlined_helper */
}

FRAME static void write_nowhere(void) {
    *nowhere = 1; /* line: write_nowhere */
}

FRAME static void call_nothing(void) { no_function(); }

FRAME static void give_up(void) { abort(); }

FRAME static int overflow(int depth) {
    volatile char room[512];
    room[0] = 0;
    return depth < 0 ? 0 : overflow(depth + 1) + room[0];
}

FRAME static void smash(void) {
    ((volatile uintptr_t *)__builtin_frame_address(0))[1] = 0x414141414141;
    rest();
}

FRAME static void on_signal(int number) {
    (void)number;
    rest();
}

FRAME static void take_signal(int flags) {
    stack_t stack = {.ss_sp = malloc(1 << 18), .ss_size = 1 << 18};
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_SIGINFO | flags};
    int number = flags ? SIGWINCH : SIGURG;
    sigaltstack(&stack, NULL);
    sigaction(number, &action, NULL);
    raise(number);
}

JNIEXPORT void JNICALL Java_Woven_inner(JNIEnv *env, jclass class, jint ending) {
    (void)env, (void)class;
    /* In the order of Woven.Ending. */
    switch (ending) {
    case 0: inlined_helper(); break;
    case 1: take_signal(0); break;
    case 2: take_signal(SA_ONSTACK); break;
    case 3: smash(); break;
    case 4: write_nowhere(); break;
    case 5: call_nothing(); break;
    case 6: give_up(); break;
    default: overflow(0);
    }
}

FRAME static void call_java(JNIEnv *env, jclass class, jint ending) {
    jmethodID method = (*env)->GetStaticMethodID(env, class, "callback", "(I)V");
    (*env)->CallStaticVoidMethod(env, class, method, ending); /* line: call_java */
}

JNIEXPORT void JNICALL Java_Woven_outer(JNIEnv *env, jclass class, jint ending) {
    call_java(env, class, ending);
}

JNIEXPORT jint JNICALL Java_Woven_resting(JNIEnv *env, jclass class) {
    (void)env, (void)class;
    return resting;
}

FRAME static void *foreign_thread(void *unused) {
    rest();
    return unused;
}

JNIEXPORT void JNICALL Java_Woven_startForeignThread(JNIEnv *env, jclass class, jint stack_size) {
    (void)env, (void)class;
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, stack_size);
    pthread_create(&thread, &attributes, foreign_thread, NULL);
    pthread_setname_np(thread, "foreign");
}

FRAME static void *crashing_thread(void *unused) {
    write_nowhere();
    return unused;
}

JNIEXPORT void JNICALL Java_Woven_crashForeignThread(JNIEnv *env, jclass class) {
    (void)env, (void)class;
    pthread_t thread;
    pthread_create(&thread, NULL, crashing_thread, NULL);
    pthread_join(thread, NULL);
}

JNIEXPORT void call_up(void (*function)(int), int ending) { function(ending); }
