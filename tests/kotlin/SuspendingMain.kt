// A program whose `main` suspends, and sends to a channel whose listener was cancelled.
@file:JvmName("SuspendingMain")

import kotlin.concurrent.thread
import kotlinx.coroutines.*
import kotlinx.coroutines.channels.Channel

private val EVENTS = Channel<Int>()
private val listeners = CoroutineScope(Dispatchers.Default)

private fun listen(block: suspend CoroutineScope.() -> Unit) = listeners.launch(block = block)

suspend fun main() {
    listen { while (true) println(EVENTS.receive()) }.cancelAndJoin()
    thread { Fixture.ready() }
    EVENTS.send(1)
    println("sent")
}
