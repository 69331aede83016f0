/* The native half of References.java. */

#include <jni.h>
#include <stdio.h>
#include <unistd.h>

JNIEXPORT void JNICALL Java_References_lower(JNIEnv *env, jclass class) {
    (*env)->NewStringUTF(env, "kept");
    (*env)->DeleteLocalRef(env, (*env)->NewStringUTF(env, "deleted"));
    (*env)->PushLocalFrame(env, 4);
    (*env)->NewStringUTF(env, "pushed");
    (*env)->CallStaticVoidMethod(env, class, (*env)->GetStaticMethodID(env, class, "callback", "()V"));
}

/* Makes more references than one of the VM's blocks holds. */
JNIEXPORT void JNICALL Java_References_upper(JNIEnv *env, jclass class) {
    (*env)->EnsureLocalCapacity(env, 100);
    for (int n = 0; n < 100; n++) {
        char text[20];
        snprintf(text, sizeof text, "number %d", n);
        (*env)->NewStringUTF(env, text);
    }
    jfieldID holding = (*env)->GetStaticFieldID(env, class, "isHolding", "Z");
    (*env)->SetStaticBooleanField(env, class, holding, JNI_TRUE);
    for (;;) {
        pause();
    }
}
