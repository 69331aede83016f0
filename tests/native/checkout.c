/* The native half of Checkout.java. */

#include <jni.h>
#include <string.h>
#include <unistd.h>

struct product {
    const char *sku;
    long cents;
};

static const struct product CATALOGUE[] = {{"tea", 450}, {"cup", 1200}};

static jobject kept_order;
static jweak weak_order, collected;
static volatile int resting;

static const struct product *find(const char *sku) {
    for (size_t i = 0; i < sizeof CATALOGUE / sizeof *CATALOGUE; i++) {
        if (strcmp(CATALOGUE[i].sku, sku) == 0) {
            return &CATALOGUE[i];
        }
    }
    return NULL;
}

/* Crashes on a product that the catalogue lacks. */
JNIEXPORT jlong JNICALL Java_Checkout_price(JNIEnv *env, jclass class, jstring sku) {
    const char *text = (*env)->GetStringUTFChars(env, sku, NULL);
    const struct product *product = find(text);
    (*env)->ReleaseStringUTFChars(env, sku, text);
    return product->cents;
}

/* Rests with one value of each of JNI's kinds at hand. */
JNIEXPORT void JNICALL Java_Checkout_hold(JNIEnv *env, jclass class, jobject order, jbyteArray body) {
    jclass type = (*env)->GetObjectClass(env, order);
    jfieldID customer_field = (*env)->GetFieldID(env, type, "customer", "Ljava/lang/String;");
    jfieldID opened_field = (*env)->GetStaticFieldID(env, class, "opened", "I");
    jmethodID total_method = (*env)->GetStaticMethodID(env, class, "total", "(LCheckout$Order;Z)J");
    jstring customer = (*env)->GetObjectField(env, order, customer_field);
    kept_order = (*env)->NewGlobalRef(env, order);
    weak_order = (*env)->NewWeakGlobalRef(env, order);
    jobject deleted_local = (*env)->NewStringUTF(env, "gone");
    collected = (*env)->NewWeakGlobalRef(env, deleted_local);
    jobject deleted_global = (*env)->NewGlobalRef(env, order);
    jobject nothing = NULL, wild = (jobject)0x10;
    (*env)->DeleteLocalRef(env, deleted_local);
    (*env)->DeleteGlobalRef(env, deleted_global);
    resting = 1;
    for (;;) {
        pause();
    }
}

JNIEXPORT jboolean JNICALL Java_Checkout_resting(JNIEnv *env, jclass class) { return resting; }

/* Calls back into Java, so that C frames lie beneath Java frames. */
JNIEXPORT void JNICALL Java_Checkout_through(JNIEnv *env, jclass class, jobject task) {
    jmethodID run = (*env)->GetMethodID(env, (*env)->GetObjectClass(env, task), "run", "()V");
    (*env)->CallVoidMethod(env, task, run);
}

static int twice(int number) { return 2 * number; }

/* Lines for a debugger to step over. */
JNIEXPORT jint JNICALL Java_Checkout_count(JNIEnv *env, jclass class, jobject order, jint rounds) {
    int sum = 0;
    for (int i = 0; i < rounds; i++) {
        sum += twice(i);
    }
    return sum;
}
