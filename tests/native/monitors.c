/* The native half of MonitorUses.java. */

#include <jni.h>

static void rest(JNIEnv *env) {
    jclass fixture = (*env)->FindClass(env, "Fixture");
    (*env)->CallStaticVoidMethod(env, fixture, (*env)->GetStaticMethodID(env, fixture, "parkForever", "()V"));
}

JNIEXPORT void JNICALL Java_MonitorUses_00024Door_nativeMethod(JNIEnv *env, jobject self) {
    rest(env);
}

JNIEXPORT void JNICALL Java_MonitorUses_00024Gate_staticNativeMethod(JNIEnv *env, jclass class) {
    rest(env);
}

/* Returns with the monitor held. */
JNIEXPORT void JNICALL Java_MonitorUses_enter(JNIEnv *env, jclass class, jobject object) {
    (*env)->MonitorEnter(env, object);
}
