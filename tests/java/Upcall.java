import java.lang.foreign.Arena;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.SymbolLookup;
import java.lang.foreign.ValueLayout;
import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;

/** A virtual thread in a foreign-function call that calls back. The argument is as for Woven. */
public class Upcall {
    static void enter(Woven.Ending ending) {
        try {
            Linker linker = Linker.nativeLinker();
            FunctionDescriptor takesInt = FunctionDescriptor.ofVoid(ValueLayout.JAVA_INT);
            MethodHandle callback =
                    MethodHandles.lookup().findStatic(Woven.class, "callback", takesInt.toMethodType());
            MemorySegment stub = linker.upcallStub(callback, takesInt, Arena.global());
            linker.downcallHandle(
                            SymbolLookup.loaderLookup().find("call_up").orElseThrow(),
                            FunctionDescriptor.ofVoid(ValueLayout.ADDRESS, ValueLayout.JAVA_INT))
                    .invokeExact(stub, ending.ordinal());
        } catch (Throwable error) {
            throw new IllegalStateException(error);
        }
    }

    public static void main(String[] args) {
        System.setProperty("jdk.virtualThreadScheduler.parallelism", "2");
        System.load(args[0]);
        Woven.start(Thread.ofVirtual(), "rest", () -> enter(Woven.Ending.REST));
        Fixture.on("segv", () -> Woven.start(Thread.ofVirtual(), "segv", () -> enter(Woven.Ending.SEGV)));
        Fixture.await(() -> Woven.resting() == 1);
        Fixture.ready();
    }
}
