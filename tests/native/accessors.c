/* The native half of Accessors.java, for a debugger to step through. */

#include <jni.h>

__attribute__((noipa)) int twice(int value) {
    return 2 * value;
}

__attribute__((noipa)) int read_count(JNIEnv *env, jobject self, jfieldID field) {
    int first = (*env)->GetIntField(env, self, field);
    int second = (*env)->GetIntField(env, self, field);
    int sum = twice(first) + second;
    return sum;
}

JNIEXPORT jint JNICALL Java_Accessors_read(JNIEnv *env, jobject self) {
    jclass class = (*env)->GetObjectClass(env, self);
    jfieldID field = (*env)->GetFieldID(env, class, "count", "I");
    int total = read_count(env, self, field);
    total += (*env)->CallIntMethod(env, self, (*env)->GetMethodID(env, class, "callback", "()I"));
    return total;
}
