/* Stands in for `java` as a program that embeds a JVM, and runs Java on its first thread.
 * Usage: embed LIBJVM JAVA -cp PATH OPTION... CLASS, where JAVA is ignored. */

#include <dlfcn.h>
#include <jni.h>
#include <stdio.h>

int main(int argc, char **argv) {
    JavaVMOption options[argc];
    JavaVMInitArgs arguments = {.version = JNI_VERSION_1_8, .options = options};
    char class_path[4096];
    snprintf(class_path, sizeof class_path, "-Djava.class.path=%s", argv[4]);
    options[arguments.nOptions++].optionString = class_path;
    for (int i = 5; i < argc - 1; i++) {
        options[arguments.nOptions++].optionString = argv[i];
    }

    jint (*create)(JavaVM **, JNIEnv **, void *) = dlsym(dlopen(argv[1], RTLD_NOW | RTLD_GLOBAL), "JNI_CreateJavaVM");
    JavaVM *vm;
    JNIEnv *env;
    if (!create || create(&vm, &env, &arguments) != JNI_OK) {
        return 1;
    }
    jclass class = (*env)->FindClass(env, argv[argc - 1]);
    jobject words = (*env)->NewObjectArray(env, 0, (*env)->FindClass(env, "java/lang/String"), NULL);
    (*env)->CallStaticVoidMethod(env, class, (*env)->GetStaticMethodID(env, class, "main", "([Ljava/lang/String;)V"), words);
    return 1;
}
