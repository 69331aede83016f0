import java.io.File;
import java.lang.reflect.Field;
import java.lang.reflect.Method;
import java.util.Iterator;
import org.netbeans.lib.profiler.heap.Heap;
import org.netbeans.lib.profiler.heap.HeapFactory;
import org.netbeans.lib.profiler.heap.Instance;

/** Prints how many objects of a heap dump each of some addresses retains, by the dominator tree of NetBeans' analyser. */
public final class Dominated {
    public static void main(String[] args) throws Exception {
        Heap heap = HeapFactory.createHeap(new File(args[0]));
        heap.getBiggestObjectsByRetainedSize(1);
        // It shows only sizes, and those are of a JVM without compressed references.
        Field field = heap.getClass().getDeclaredField("domTree");
        field.setAccessible(true);
        Object tree = field.get(heap);
        Method dominator = tree.getClass().getDeclaredMethod("getIdomId", long.class);
        dominator.setAccessible(true);
        for (int i = 1; i < args.length; i++) {
            long top = Long.decode(args[i]), count = 0;
            for (Iterator<?> all = heap.getAllInstancesIterator(); all.hasNext(); ) {
                Instance instance = (Instance) all.next();
                Long id = instance.getNearestGCRootPointer() == null ? null : instance.getInstanceId();
                while (id != null && id != 0 && id != top) {
                    id = (Long) dominator.invoke(tree, id);
                }
                count += id != null && id == top ? 1 : 0;
            }
            System.out.println(count);
        }
    }
}
