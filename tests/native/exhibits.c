/* The native method of Exhibits.java. */
#include <jni.h>

JNIEXPORT void JNICALL Java_Exhibits_throughNative(JNIEnv *env, jclass exhibits) {
    jobject receipt = (*env)->AllocObject(env, (*env)->FindClass(env, "Exhibits$Receipt"));
    (*env)->CallStaticVoidMethod(env, exhibits, (*env)->GetStaticMethodID(env, exhibits, "rest", "()V"));
    (*env)->DeleteLocalRef(env, receipt);
}
