// A healthy Ktor service on the loopback address, and clients that keep it busy.
@file:JvmName("KtorService")

import io.ktor.server.cio.CIO
import io.ktor.server.engine.embeddedServer
import io.ktor.server.response.respondText
import io.ktor.server.routing.get
import io.ktor.server.routing.routing
import java.net.URI
import java.util.concurrent.CompletableFuture
import java.util.concurrent.Executors
import java.util.concurrent.atomic.AtomicLong
import kotlin.concurrent.thread
import kotlinx.coroutines.*
import kotlinx.coroutines.channels.Channel
import kotlinx.coroutines.flow.*
import kotlinx.coroutines.future.await
import kotlinx.coroutines.sync.*

private class Shop(scope: CoroutineScope) {
    private val stock = Mutex()
    private val ledger = Mutex()
    private val database = Semaphore(2)
    private val orders = Channel<CompletableDeferred<Int>>(2)
    private val pricing = Executors.newFixedThreadPool(2)

    init {
        scope.launch {
            for (reply in orders) {
                delay(1)
                reply.complete(1)
            }
        }
    }

    suspend fun reserve() = stock.withLock { ledger.withLock { delay(1) } }

    suspend fun audit() {
        stock.lock()
        try {
            yield()
            ledger.lock()
            delay(1)
            ledger.unlock()
        } finally {
            stock.unlock()
        }
    }

    suspend fun query() = database.withPermit { withContext(Dispatchers.IO) { Thread.sleep(1) } }

    suspend fun order(): Int {
        val reply = CompletableDeferred<Int>()
        orders.send(reply)
        return reply.await()
    }

    suspend fun price(): Int = CompletableFuture.supplyAsync({ Thread.sleep(1); 1 }, pricing).thenApply { it + 1 }.await()

    suspend fun report(): Int = coroutineScope { List(3) { async { query(); order() } }.awaitAll().sum() }

    suspend fun stream(): Int = (1..4).asFlow().buffer(1).onEach { delay(1) }.count()

    suspend fun legacy(): Int = withContext(Dispatchers.IO) { runBlocking { withTimeout(30_000) { order() } } }
}

fun main() {
    val server = embeddedServer(CIO, host = "127.0.0.1", port = 0) {
        val shop = Shop(this)
        val handlers = listOf(shop::reserve, shop::audit, shop::query, shop::order, shop::price, shop::report, shop::stream, shop::legacy)
        routing { get("/{number}") { call.respondText(handlers[call.parameters["number"]!!.toInt() % handlers.size]().toString()) } }
    }.start()
    val port = runBlocking { server.engine.resolvedConnectors().single().port }
    val served = AtomicLong()
    repeat(16) { client ->
        thread {
            for (number in client..Int.MAX_VALUE) {
                URI("http://127.0.0.1:$port/$number").toURL().openConnection(java.net.Proxy.NO_PROXY).getInputStream().use { it.readBytes() }
                served.incrementAndGet()
            }
        }
    }
    while (served.get() < 100) Thread.sleep(10)
    Fixture.on("served", served::get)
    Fixture.ready()
}
