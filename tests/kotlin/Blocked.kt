// Threads that block on Reactor's and RxJava's publishers.
@file:JvmName("Blocked")

import io.reactivex.rxjava3.core.Observable
import io.reactivex.rxjava3.core.Single
import java.time.Duration
import java.util.concurrent.CompletableFuture
import java.util.concurrent.Executors
import kotlin.concurrent.thread
import reactor.core.publisher.Flux
import reactor.core.publisher.Mono

private fun blockOnOwnPool() {
    val pool = Executors.newSingleThreadExecutor { Thread(it, "cause") }
    pool.execute { Mono.fromFuture(CompletableFuture.supplyAsync({ 1 }, pool)).map { it + 1 }.block() } // own pool
}

fun main() {
    thread(name = "mono") {
        Mono.just(1).hide()
            .map { it + 1 }
            .flatMap {
                Mono.create<Int> { }
                    .filter { it > 0 } // mono first
            }
            .map { it + 2 } // mono second
            .block()
    }
    thread(name = "flux") {
        Flux.just(1).hide()
            .flatMap { Mono.delay(Duration.ofHours(1)) }
            .map { it + 3 } // flux first
            .blockLast()
    }
    thread(name = "single") {
        Single.just(1)
            .flatMap {
                Single.create<Int> { }
                    .map { it + 4 } // single first
            }
            .map { it + 5 } // single second
            .blockingGet()
    }
    thread(name = "observable") {
        Observable.create<Int> { }
            .filter { it > 6 } // observable first
            .blockingFirst()
    }
    blockOnOwnPool()
    Fixture.ready()
}
