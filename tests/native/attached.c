/* The native half of Attached.java. */

#include <jni.h>
#include <signal.h>
#include <unistd.h>

static volatile sig_atomic_t taken;

static void count(int number) {
    (void)number;
    taken++;
}

/* A signal that a thread raises is handled before `raise` returns, unless a tracer swallows it. */
JNIEXPORT void JNICALL Java_Attached_exchangeSignals(JNIEnv *env, jclass class) {
    (void)env, (void)class;
    struct sigaction action = {.sa_handler = count};
    sigaction(SIGRTMIN + 3, &action, NULL);
    taken = 0;
    for (int sent = 1; sent <= 200; sent++) {
        raise(SIGRTMIN + 3);
        if (taken != sent) {
            _exit(42);
        }
    }
}
