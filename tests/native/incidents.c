/* The native side of NativeIncidents.java. */
#include <jni.h>
#include <pthread.h>
#include <unistd.h>

pthread_mutex_t ledger_mutex = PTHREAD_MUTEX_INITIALIZER;
pthread_mutex_t index_mutex = PTHREAD_MUTEX_INITIALIZER;

JNIEXPORT void JNICALL Java_NativeIncidents_lock(JNIEnv *env, jclass class, jboolean ledger) {
    pthread_mutex_lock(ledger ? &ledger_mutex : &index_mutex);
}

JNIEXPORT void JNICALL Java_NativeIncidents_stayCritical(JNIEnv *env, jclass class, jbyteArray flag) {
    jbyte *bytes = (*env)->GetPrimitiveArrayCritical(env, flag, NULL);
    bytes[0] = 1;
    for (;;) {
        pause();
    }
}
