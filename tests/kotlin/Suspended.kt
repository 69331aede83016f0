// Coroutines at rest in each way of waiting. With the argument "probes", DebugProbes watches them.
@file:OptIn(DelicateCoroutinesApi::class, ExperimentalCoroutinesApi::class)
@file:JvmName("Suspended")

import java.util.concurrent.CompletableFuture
import java.util.concurrent.CountDownLatch
import java.util.concurrent.Executor
import java.util.concurrent.Executors
import kotlin.coroutines.Continuation
import kotlin.coroutines.suspendCoroutine
import kotlinx.coroutines.*
import kotlinx.coroutines.channels.Channel
import kotlinx.coroutines.debug.DebugProbes
import kotlinx.coroutines.flow.*
import kotlinx.coroutines.future.await
import kotlinx.coroutines.selects.select
import kotlinx.coroutines.sync.*

private const val LONG = 3_600_000L
private val scope = CoroutineScope(SupervisorJob() + Dispatchers.Default)
private val kept = mutableListOf<Any>()

private fun start(name: String, block: suspend CoroutineScope.() -> Unit) = scope.launch(CoroutineName(name), block = block)

private class Till(val drawer: Mutex) {
    suspend fun pay(customer: String, cents: Long): String {
        val receipt = "receipt for $customer"
        drawer.withLock { // pay locks
            delay(LONG)
        }
        return "$receipt: $cents"
    }
}

private inline fun patiently(action: () -> Unit) {
    action()
}

private inline fun await(latch: CountDownLatch) {
    latch.await() // await blocks
}

private fun block(latch: CountDownLatch) {
    await(latch) // block calls
}

private suspend fun descend(depth: Int): Int {
    if (depth == 0) {
        delay(LONG)
        return 0
    }
    return descend(depth - 1) + 1
}

private val oneThread = Executors.newSingleThreadExecutor()

/** The probes keep the last frame that they are told of, so a scope must not suspend on another thread before its caller has. */
private fun onOneThread() = Executor { oneThread.execute(it) }.asCoroutineDispatcher()

private suspend fun throughScopes(): Int {
    val outer = withContext(onOneThread()) {
        withTimeout(2 * LONG) {
            coroutineScope { descend(1) + 1 } + 1
        } + 1
    }
    return outer + 1
}

private suspend fun blockAfterSuspending(lock: Mutex, latch: CountDownLatch): Int {
    delay(1)
    lock.withLock { block(latch) }
    return 1
}

private fun stageWaits() {
    val till = Till(Mutex())
    scope.launch(CoroutineName("holder"), CoroutineStart.UNDISPATCHED) { kept.add(till.pay("Ada", 250)) }
    start("mutex") { kept.add(till.pay("Grace", 4_000_000_000)) }
    val permits = Semaphore(2)
    repeat(2) { scope.launch(CoroutineName("permit-$it"), CoroutineStart.UNDISPATCHED) { permits.withPermit { delay(LONG) } } }
    start("semaphore") { permits.withPermit { kept.add(1) } }
    val (full, empty, feed) = List(3) { Channel<Int>(1).also(kept::add) }
    start("send") { repeat(2) { full.send(it) } }
    start("receive") { kept.add(empty.receive()) }
    start("iterate") { for (item in feed) kept.add(item) }
    start("select") { kept.add(select<Int> { empty.onReceive { it } }) }
    val sleeper = scope.async(CoroutineName("delay")) { descend(3) }
    start("join") { sleeper.join() }
    start("await") { kept.add(sleeper.await()) }
    val (deferred, future) = CompletableDeferred<Int>().also(kept::add) to CompletableFuture<Int>().also(kept::add)
    start("deferred") { kept.add(deferred.await()) }
    start("await-all") { kept.add(awaitAll(sleeper, deferred)) }
    start("future") { kept.add(future.await()) }
    start("callback") { kept.add(suspendCoroutine { it: Continuation<Int> -> callback = it }) }
    scope.launch(onOneThread() + CoroutineName("scopes")) { kept.add(throughScopes()) }
    start("uncancellable") { withContext(NonCancellable) { patiently { kept.add(descend(0)) } } }
    start("flow") { flow { emit(1); emit(2) }.map { it + 1 }.collect { kept.add(descend(it)) } }
    start("flow-in-context") { flow { emit(descend(1)) }.flowOn(CoroutineName("inner")).collect { kept.add(it) } }
    start("state-flow") { MutableStateFlow(0).collect { } }
    val timer = Executors.newSingleThreadScheduledExecutor().asCoroutineDispatcher()
    scope.launch(timer + CoroutineName("timer")) { delay(LONG) }
}

@Volatile private var callback: Any? = null

private fun stageFamilies() {
    start("parent") {
        coroutineScope { repeat(3) { launch(CoroutineName("child-$it")) { delay(LONG) } } }
        kept.add(1)
    }
    start("finished-parent") { launch(CoroutineName("orphan")) { awaitCancellation() } }
    scope.launch(CoroutineName("lazy"), CoroutineStart.LAZY) { kept.add(1) }
    start("complete") { delay(1) }
    start("cancelled") { delay(LONG) }.cancel()
    // Nothing refers to this one or to what it waits for.
    GlobalScope.launch(CoroutineName("garbage"), CoroutineStart.UNDISPATCHED) { CompletableDeferred<Int>().await() }
}

private fun stageThreads() {
    val single = Executors.newSingleThreadExecutor { Thread(it, "single") }.asCoroutineDispatcher()
    val (gate, latch, lock) = Triple(CompletableDeferred<Int>(), CountDownLatch(1), Mutex())
    scope.launch(single + CoroutineName("resumed")) { kept.add(descendTo(gate)) }
    scope.launch(single + CoroutineName("running")) { kept.add(blockAfterSuspending(lock, latch)) }
    while (!lock.isLocked) Thread.sleep(1)
    gate.complete(1)
    scope.launch(single + CoroutineName("queued")) { kept.add(1) }
    start("behind-running") { lock.withLock { kept.add(1) } }
    Thread({ runBlocking(CoroutineName("blocking")) { descend(0) } }, "blocked").start()
}

private suspend fun descendTo(gate: Deferred<Int>): Int = gate.await() + 1

/** Each coroutine's name, state and frames, as JSON. */
private fun probed(): String = DebugProbes.dumpCoroutinesInfo().joinToString(",", "[", "]") { info ->
    val frames = info.lastObservedStackTrace().joinToString(",") {
        """["${it.className}","${it.methodName}","${it.fileName}",${it.lineNumber}]"""
    }
    """{"name":"${info.context[CoroutineName]?.name}","state":"${info.state}","frames":[$frames]}"""
}

fun main(arguments: Array<String>) {
    if ("probes" in arguments) {
        DebugProbes.enableCreationStackTraces = false
        DebugProbes.install()
        Fixture.on("probes", ::probed)
    }
    stageWaits()
    stageFamilies()
    stageThreads()
    Fixture.ready()
}
