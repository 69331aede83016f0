import com.sun.jdi.*;
import com.sun.jdi.connect.AttachingConnector;
import com.sun.jdi.connect.Connector;
import java.util.Map;

/** Prints what JDI sees in one thread of the JVM at a loopback port: `frame`, `name` and `value`, a line each. */
public final class JdiLocals {
    static String text(Value value) {
        if (value instanceof StringReference string) {
            return string.value();
        }
        return value instanceof ObjectReference object ? object.referenceType().name() : String.valueOf(value);
    }

    public static void main(String[] args) throws Exception {
        AttachingConnector connector = Bootstrap.virtualMachineManager().attachingConnectors().stream()
            .filter(it -> it.name().endsWith("SocketAttach")).findFirst().get();
        Map<String, Connector.Argument> arguments = connector.defaultArguments();
        arguments.get("hostname").setValue("127.0.0.1");
        arguments.get("port").setValue(args[0]);
        VirtualMachine vm = connector.attach(arguments);
        ThreadReference thread = vm.allThreads().stream().filter(it -> it.name().equals(args[1])).findFirst().get();
        thread.suspend();
        for (StackFrame frame : thread.frames()) {
            Method method = frame.location().method();
            if (method.declaringType().name().equals("Checkout$Desk")) {
                for (LocalVariable variable : frame.visibleVariables()) {
                    System.out.println(method.name() + "\t" + variable.name() + "\t" + text(frame.getValue(variable)));
                }
            }
        }
        vm.dispose();
    }
}
