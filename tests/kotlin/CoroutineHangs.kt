// Hangs of coroutines, and healthy programs that look like them. The argument names the scene.
// Coroutines and threads called "cause…" are to blame, and those called "victim" are held up.
@file:OptIn(DelicateCoroutinesApi::class, ExperimentalCoroutinesApi::class, FlowPreview::class, ObsoleteCoroutinesApi::class)
@file:JvmName("CoroutineHangs")

import java.util.Timer
import java.util.concurrent.CompletableFuture
import java.util.concurrent.ConcurrentHashMap
import java.util.concurrent.CountDownLatch
import java.util.concurrent.Executors
import kotlin.concurrent.schedule
import kotlin.concurrent.thread
import kotlin.coroutines.intrinsics.suspendCoroutineUninterceptedOrReturn
import kotlinx.coroutines.*
import kotlinx.coroutines.channels.*
import kotlinx.coroutines.flow.*
import kotlinx.coroutines.future.*
import kotlinx.coroutines.selects.*
import kotlinx.coroutines.sync.*

private const val LONG = 3_600_000L
private val scope = CoroutineScope(SupervisorJob() + Dispatchers.Default)
@Volatile private var sink: Any? = null

private fun start(name: String, block: suspend CoroutineScope.() -> Unit) = scope.launch(CoroutineName(name), block = block)

private fun until(condition: () -> Boolean) {
    while (!condition()) Thread.sleep(1)
}

private class Ledger {
    val accounts = Mutex()
    val audit = Mutex()

    suspend fun both(first: Mutex, second: Mutex) {
        first.withLock {
            while (!second.isLocked) delay(1)
            second.withLock { sink = 1 }
        }
    }

    suspend fun bothByHand(first: Mutex, second: Mutex) {
        first.lock()
        try {
            while (!second.isLocked) delay(1)
            second.lock()
            second.unlock()
        } finally {
            first.unlock()
        }
    }
}

private fun crossed(cross: suspend Ledger.(Mutex, Mutex) -> Unit) = with(Ledger()) {
    start("cause-1") { cross(accounts, audit) }
    start("cause-2") { cross(audit, accounts) }
    until { accounts.isLocked && audit.isLocked }
    repeat(40) { start("victim") { accounts.withLock { sink = 1 } } }
}

private class Mailer {
    val outbox = Channel<String>(2)
    val receiver = scope.launch { for (letter in outbox) sink = letter }

    fun post() = start("victim") { repeat(5) { outbox.send("letter") } }
}

private class Tickets {
    val numbers = scope.produce { generateSequence(1) { it + 1 }.forEach { send(it) } }

    fun next() = runBlocking { withTimeout(LONG) { numbers.receive() } }
}

private fun starve(workers: Int, dispatcher: CoroutineDispatcher) {
    val together = CountDownLatch(workers)
    repeat(workers) {
        scope.launch(dispatcher + CoroutineName("cause-outer")) {
            together.countDown()
            together.await()
            runBlocking(dispatcher + CoroutineName("cause-inner")) { sink = 1 }
        }
    }
    together.await()
    scope.launch(dispatcher + CoroutineName("victim")) { sink = 1 }
}

private fun unanswered() = CompletableDeferred<Int>()

private fun stop(job: Job) = job.cancel()

private fun cancelLater(child: suspend CoroutineScope.() -> Unit) = start("parent") {
    val job = launch(block = child)
    delay(LONG)
    stop(job)
}

private suspend fun readUnclosed() = coroutineScope {
    val numbers = Channel<Int>()
    launch { repeat(3) { numbers.send(it) } }
    for (number in numbers) sink = number
}

private suspend fun awaitLost() {
    sink = unanswered().await()
}

private fun waiter(name: String) = start(name) { awaitLost() }

private class Poller {
    private val job = waiter("by a field")

    fun stop() = job.cancel()
}

/** The class of the lambda in `leave` is not loaded. */
private class Subscriber {
    private val job = start("by a field, in a lambda") { sink = CompletableFuture<Int>().thenApply { it + 1 }.await() }

    fun leave() = runBlocking { job.cancelAndJoin() }
}

private class Service {
    private val own by lazy { CoroutineScope(Job()) }

    fun open() = apply { own.launch(CoroutineName("by a scope in a field")) { launch { readUnclosed() } } }

    fun reset() = own.coroutineContext.cancelChildren()
}

private class Screen : CoroutineScope by CoroutineScope(Job()) {
    fun show() = apply { launch(CoroutineName("by its own scope")) { Channel<Int>().send(1) } }

    fun hide() = cancel()
}

private class Registry {
    private val jobs = ConcurrentHashMap(mapOf(1 to waiter("by a map")))

    fun drop() = jobs.forEach { _, job -> job.cancel() }
}

private class Crew {
    private val members = mutableListOf(waiter("by a method's result"))

    private fun drain() = members.toList().also { members.clear() }

    fun dismiss() = drain().forEach { it.cancel() }
}

private object Shared {
    val background = CoroutineScope(Job())
}

private class Admin {
    fun restart() = Shared.background.cancel()
}

private class Relay {
    private val own = CoroutineScope(Job())
    private val letters = Channel<Int>()
    private val receiver = own.launch { for (letter in letters) sink = letter }

    fun open() = apply {
        runBlocking { receiver.cancelAndJoin() }
        own.launch(CoroutineName("by its scope's job")) { letters.send(1) }
    }

    fun close() = runBlocking { own.coroutineContext.job.cancelAndJoin() }
}

/** It cancels a job that it launched, and never its scope. */
private class Search {
    private val own = CoroutineScope(Job())
    private var last: Job? = null

    fun open() = apply { own.launch(CoroutineName("victim")) { awaitLost() } }

    fun type() {
        val next = own.launch { delay(LONG) }
        last?.cancel()
        last = next
    }
}

private class Batch {
    private val own = CoroutineScope(Job())

    fun run() {
        val job = own.launch(CoroutineName("victim")) { awaitLost() }
        runBlocking { job.join() }
        own.cancel()
    }
}

/** Only its own coroutine refers to it, so nobody can call `stop`. */
private class Forgotten {
    private val job: Job = start("victim") { awaitLost(); sink = this@Forgotten }

    fun stop() = job.cancel()
}

private fun neverCancelled(): Any {
    Forgotten()
    val (batch, watched) = Pair(Batch(), waiter("victim"))
    thread(name = "victim") { batch.run() }
    return listOf(Search().open(), batch, Runnable { sink = watched.isActive })
}

private fun lockedFlow(lock: Mutex) = flow { emit(lock.withLock { 1 }) }

private class Question(val reply: CompletableDeferred<Int>?)

private suspend fun SendChannel<Question>.ask() = CompletableDeferred<Int>().also { send(Question(it)) }.await()

private fun selfAsker(name: String, body: suspend ActorScope<Question>.() -> Unit) =
    scope.actor(CoroutineName(name), Channel.UNLIMITED, block = body).apply { trySend(Question(null)) }

private object Desk {
    suspend fun answerAll(mailbox: Channel<Question>) {
        for (question in mailbox) question.reply?.complete(1) ?: mailbox.ask()
    }
}

private val SCENES = mapOf<String, () -> Any?>(
    "mutexes" to { crossed { a, b -> both(a, b) } },
    "mutexesByHand" to { crossed { a, b -> bothByHand(a, b) } },
    "mutexesWithLongTimeout" to { crossed { a, b -> withTimeout(LONG) { both(a, b) } } },
    "mutexBeyondTimeouts" to {
        val ledger = Ledger()
        start("victim") {
            withTimeout(59_000) {
                launch(CoroutineName("cause")) {
                    withTimeout(59_000) { withContext(NonCancellable) { ledger.both(ledger.audit, ledger.audit) } }
                }
            }
        }
        ledger
    },
    "mutexTwice" to { with(Ledger()) { start("cause") { both(audit, audit) } } },
    "semaphore" to {
        val permits = Semaphore(2)
        repeat(2) {
            start("cause") {
                permits.withPermit {
                    while (permits.availablePermits > 0) delay(1)
                    permits.withPermit { sink = 1 }
                }
            }
        }
    },
    "childWantsParentsMutex" to {
        val lock = Mutex()
        start("cause-parent") { lock.withLock { coroutineScope { launch(CoroutineName("cause-child")) { lock.withLock { sink = 1 } } } } }
    },
    "awaitEachOther" to {
        val second = CompletableDeferred<Deferred<Int>>()
        val first = scope.async(CoroutineName("cause-1")) { second.await().await() + 1 }
        second.complete(scope.async(CoroutineName("cause-2")) { awaitAll(first).sum() })
    },
    "monitorAndMutex" to {
        val (monitor, lock, entered) = Triple(Any(), Mutex(), CountDownLatch(1))
        thread(name = "cause") {
            synchronized(monitor) {
                entered.countDown()
                until { lock.isLocked }
                runBlocking(CoroutineName("cause-inner")) { lock.withLock { sink = 1 } }
            }
        }
        entered.await()
        val single = Executors.newSingleThreadExecutor { Thread(it, "cause") }.asCoroutineDispatcher()
        scope.launch(single + CoroutineName("cause-outer")) { lock.withLock { synchronized(monitor) { sink = 1 } } }
    },
    "futureOfACoroutine" to {
        val lock = Mutex()
        start("cause-outer") { lock.withLock { scope.future(CoroutineName("cause-inner")) { lock.withLock { 1 } }.thenApply { it + 1 }.await() } }
    },
    "receiverCancelled" to {
        Mailer().apply {
            runBlocking { receiver.cancelAndJoin() }
            post()
        }
    },
    "receiverOfOneCancelled" to {
        val replies = Channel<Int>()
        runBlocking { launch { sink = replies.receive() }.cancelAndJoin() }
        start("victim") { replies.send(1) }
    },
    "receiverOfLocalCancelled" to {
        val replies = Channel<Int>()
        start("first") { sink = replies.receive() }.let { runBlocking { it.cancelAndJoin() } }
        start("victim") { replies.send(1) }
        listOf(replies)
    },
    "deferredDropped" to {
        val reply = CompletableDeferred<Int>()
        start("victim") { sink = reply.await() }
    },
    "cancelOutOfReach" to {
        start("victim") {
            launch { sink = unanswered().await() }.join()
            coroutineContext.cancelChildren()
        }
    },
    "neverClosed" to { start("victim") { launch { readUnclosed() } } },
    "neverClosedInRunBlocking" to { thread { runBlocking(CoroutineName("victim")) { readUnclosed() } } },
    "neverClosedNorAwaited" to { start("unexplained") { readUnclosed() } },
    "lazyChild" to { start("parent") { launch(CoroutineName("unexplained"), CoroutineStart.LAZY) { sink = 1 } } },
    "blockedAtSynchronized" to {
        val (monitor, entered) = Pair(Any(), CountDownLatch(1))
        thread { synchronized(monitor) { entered.countDown(); Thread.sleep(LONG) } }
        entered.await()
        start("victim") { yield(); synchronized(monitor) { sink = 1 } }
    },
    "cancelledLater" to {
        start("race") {
            val answers = Channel<Int>()
            repeat(2) { launch { answers.send(it) } }
            sink = answers.receive()
            delay(LONG)
            coroutineContext.cancelChildren()
        }
        start("twins") {
            val replies = Channel<Int>()
            launch { sink = replies.receive() }.cancelAndJoin()
            val sender = launch { replies.send(1) }
            delay(LONG)
            sender.cancel()
        }
        cancelLater { Channel<Int>().send(1) }
        cancelLater { launch { readUnclosed() } }
        cancelLater { sink = CompletableFuture<Int>().thenApply { it + 1 }.await() }
        cancelLater {
            val cleanedUp = CompletableDeferred<Int>()
            start("bystander") { sink = cleanedUp.await() }
            try { sink = unanswered().await() } finally { cleanedUp.complete(1) }
        }
        start("siblings") {
            val reader = launch { readUnclosed() }
            launch { delay(LONG); reader.cancel() }
        }
        val signal = CompletableDeferred<Unit>()
        start("until signalled") {
            val sender = launch { Channel<Int>().send(1) }
            signal.await()
            sender.cancel()
        }
        listOf(signal)
    },
    "cancelledOrNot" to {
        val (timer, listeners) = Pair(Timer(true), mutableListOf<Any>())
        waiter("by a timer").let { job -> timer.schedule(LONG) { job.cancel() } }
        waiter("by a hook").let { job -> Runtime.getRuntime().addShutdownHook(Thread { job.cancel() }) }
        waiter("by a hook that blocks").let { job -> Runtime.getRuntime().addShutdownHook(Thread { runBlocking { job.cancelAndJoin() } }) }
        start("cleaner") {
            val job = waiter("by a cleanup")
            try { delay(LONG) } finally { withContext(NonCancellable) { job.cancelAndJoin() } }
        }
        thread {
            runBlocking {
                val job = launch(CoroutineName("by an end in its event loop")) { awaitLost() }
                launch { delay(LONG) }.invokeOnCompletion { job.cancel() }
            }
        }
        waiter("by a listener").let { job -> listeners.add(Runnable { stop(job) }) }
        waiter("by a reference").let { job -> listeners.add(job::cancel) }
        waiter("by a suspending listener").let { job -> listeners.add(suspend { job.cancelAndJoin() }) }
        waiter("by another's end").let { job -> start("sleeper") { delay(LONG) }.invokeOnCompletion { job.cancel() } }
        scope.future(CoroutineName("by its future")) { awaitLost() }.let { future -> timer.schedule(LONG) { future.cancel(true) } }
        thread {
            val own = CoroutineScope(Job())
            own.launch(CoroutineName("by a scope in a variable")) { awaitLost() }
            Thread.sleep(LONG)
            own.cancel()
        }
        start("owner") {
            val jobs = listOf(waiter("by a list in a variable"))
            delay(LONG)
            jobs.forEach { it.cancel() }
        }
        val state = MutableStateFlow(0)
        start("by the next value") { state.collectLatest { awaitLost() } }
        Shared.background.launch(CoroutineName("by another class")) { awaitLost() }
        val owners = listOf(Poller(), Subscriber(), Service().open(), Screen().show(), Registry(), Crew(), Admin(), Relay().open())
        listOf(timer, listeners, state, owners, neverCancelled())
    },
    "mutexThroughFlow" to {
        val lock = Mutex()
        start("cause") { lock.withLock { lockedFlow(lock).flowOn(Dispatchers.IO).map { it + 1 }.buffer().collect { sink = it } } }
    },
    "mutexThroughZip" to {
        val lock = Mutex()
        val pairs = flowOf(1).zip(flowOf(2)) { a, b -> lock.withLock { a + b } }.flowOn(CoroutineName("cause-flow"))
        start("cause") { lock.withLock { pairs.collect { sink = it } } }
    },
    "busyCollectors" to {
        val (events, state, reply) = Triple(MutableSharedFlow<Int>(), MutableStateFlow(0), CompletableDeferred<Unit>())
        start("emits to itself") { events.onSubscription { emit(0) }.collect { events.emit(it) } }
        start("awaits in its last call") { state.collect { reply.await() } }
        start("wants one value") { sink = state.first { it > 0 } }
        start("wants one callback") { sink = callbackFlow<Int> { awaitClose() }.first() }
        listOf(events, state, reply)
    },
    "actorAsksItself" to {
        val actor = selfAsker("cause") { Desk.answerAll(channel) }
        repeat(3) { start("client") { sink = actor.ask() } }
        listOf(actor)
    },
    "besideAnotherMutex" to {
        val gate = Mutex(locked = true)
        start("parent") { Mutex().withLock { coroutineScope { launch { gate.withLock { sink = 1 } } } } }
        listOf(gate)
    },
    "flowsAndActors" to {
        val (held, slow, open) = Triple(Mutex(), Mutex(true), Mutex())
        val ports = mutableListOf<Any>()
        start("behind another mutex") { held.withLock { lockedFlow(slow).flowOn(Dispatchers.IO).collect { sink = it } } }
        start("fed from outside") { open.withLock { sink = channelFlow<Int> { ports.add(channel); open.withLock { sink = 1 } }.buffer().first() } }
        start("quiet") { Mutex().withLock { MutableStateFlow(0).map { it }.flowOn(Dispatchers.IO).collect { sink = it } } }
        val helped = selfAsker("helped") {
            launch { delay(LONG); Desk.answerAll(channel) }
            Desk.answerAll(channel)
        }
        val pending = CompletableDeferred<Int>()
        val answered = selfAsker("answered from outside") {
            channel.send(Question(pending))
            sink = pending.await()
        }
        val impatient = selfAsker("impatient") { withTimeout(59_000) { Desk.answerAll(channel) } }
        listOf(slow, ports, helped, pending, answered, impatient)
    },
    "starveDefault" to { starve(3, Dispatchers.Default) },
    "starveIo" to { starve(4, Dispatchers.IO) },
    "starveExecutor" to { starve(2, Executors.newFixedThreadPool(2).asCoroutineDispatcher()) },
    "starveSleeper" to {
        val single = newSingleThreadContext("single")
        scope.launch(single + CoroutineName("cause-outer")) {
            val sleeper = async(CoroutineName("cause-sleeper"), CoroutineStart.UNDISPATCHED) { delay(LONG) }
            runBlocking(CoroutineName("cause-inner")) { sleeper.await() }
        }
    },
    "eventLoopBlocked" to {
        thread(name = "cause") {
            runBlocking(CoroutineName("cause-outer")) { sink = future(CoroutineName("cause-inner")) { 1 }.get() }
        }
    },
    "slowHolder" to {
        val lock = Mutex()
        start("cause") { lock.withLock { delay(LONG) } }
        until { lock.isLocked }
        repeat(5) { start("victim") { lock.withLock { sink = 1 } } }
    },
    "shortTimeout" to { crossed { a, b -> withTimeout(59_000) { both(a, b) } } },
    "garbageDeadlock" to {
        with(Ledger()) {
            GlobalScope.launch { both(accounts, audit) }
            GlobalScope.launch { both(audit, accounts) }
        }
        null
    },
    "idle" to {
        val work = Channel<Int>()
        repeat(3) { start("worker") { for (item in work) sink = item } }
        start("looper") { while (true) sink = work.receive() }
        start("watcher") { MutableStateFlow(0).collect { sink = it } }
        thread { runBlocking { launch { delay(LONG) }; awaitCancellation() } }
        val (state, other) = Pair(MutableStateFlow(0), Channel<Int>())
        start("latest") { state.collectLatest { sink = it } }
        start("debounced") { state.debounce(1).collect { sink = it } }
        start("switched off") { while (true) sink = state.first { it > 0 } }
        start("combined") { combine(state, state) { a, b -> a + b }.collect { sink = it } }
        start("callbacks") { callbackFlow<Int> { awaitClose { sink = 1 } }.collect { sink = it } }
        start("selector") {
            while (true) select<Unit> {
                work.onReceive { sink = it }
                other.onReceive { sink = it }
            }
        }
        start("parent") { launch { for (item in other) sink = item } }
        val actor = scope.actor<Int> { for (item in channel) sink = item }
        listOf(work, other, actor, scope.launch(start = CoroutineStart.LAZY) { sink = 1 })
    },
    "backPressure" to {
        val letters = Channel<Int>(1)
        start("slow") { while (true) { sink = letters.receive(); delay(LONG) } }
        start("fast") { while (true) letters.send(1) }
        start("collector") { flow { while (true) emit(1) }.buffer(1).collect { delay(LONG) } }
        start("forever") { CompletableDeferred<Unit>().await() }
        Tickets().apply { next() }
    },
    "cyclic" to {
        scope.launch(CoroutineName("cyclic"), CoroutineStart.UNDISPATCHED) {
            suspendCoroutineUninterceptedOrReturn<Unit> { frame ->
                val base = Class.forName("kotlin.coroutines.jvm.internal.BaseContinuationImpl")
                base.getDeclaredField("completion").apply { isAccessible = true }.set(frame, frame)
            }
            sink = nap()
        }
    },
    "crowd" to {
        val gate = CompletableDeferred<Int>()
        val count = Integer.getInteger("count")
        repeat(count) { scope.launch(start = CoroutineStart.UNDISPATCHED) { sink = serve(it, gate) } }
        gate
    },
    "deep" to {
        val gate = CompletableDeferred<Int>()
        val isDeep = CountDownLatch(1)
        scope.launch(Dispatchers.Unconfined) { descend(Integer.getInteger("count"), isDeep, gate) }
        isDeep.await()
        gate
    },
)

private suspend fun serve(number: Int, gate: Deferred<Int>): Int = when (number % 4) {
    0 -> gate.await() + 1
    else -> nap() + number
}

private suspend fun nap(): Int {
    delay(LONG)
    return 1
}

private suspend fun descend(depth: Int, isDeep: CountDownLatch, gate: Deferred<Int>): Int {
    // A dispatch lets go of the thread's stack.
    if (depth % 500 == 0) return withContext(if (depth % 1000 == 0) Dispatchers.IO else Dispatchers.Default) { step(depth, isDeep, gate) }
    return step(depth, isDeep, gate) + 1
}

private suspend fun step(depth: Int, isDeep: CountDownLatch, gate: Deferred<Int>): Int {
    if (depth > 0) return descend(depth - 1, isDeep, gate)
    isDeep.countDown()
    return gate.await()
}

@Volatile private var kept: Any? = null
private val ballast = List(Integer.getInteger("ballast", 0) * 16) { ByteArray(1 shl 16) }

fun main(arguments: Array<String>) {
    kept = SCENES.getValue(arguments[0])().takeUnless { it is Job && it !is CompletableDeferred<*> }
    Fixture.on("used") { Runtime.getRuntime().run { totalMemory() - freeMemory() } }
    Fixture.ready()
}
