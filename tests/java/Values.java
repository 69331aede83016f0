import java.io.PrintWriter;
import java.io.StringWriter;
import java.math.BigDecimal;
import java.math.BigInteger;
import java.nio.charset.StandardCharsets;
import java.util.*;
import java.util.concurrent.*;
import java.util.concurrent.atomic.*;

/** One value of each kind that jweft prints by its contents, with the program's own account of them. */
public final class Values {
    enum Colour { RED, GREEN, BLUE }

    /** All its objects share a slot of a hash table. */
    static final class Clash implements Comparable<Clash> {
        final int number;

        Clash(int number) {
            this.number = number;
        }

        @Override
        public int hashCode() {
            return 1;
        }

        @Override
        public int compareTo(Clash other) {
            return number - other.number;
        }
    }

    static final class Basket extends ArrayList<String> {
        int size = -1;
        String owner = "Ada";
    }

    static final class Refusal extends IllegalStateException {
        final int code = 402;

        Refusal(Throwable cause) {
            super("no \"credit\"", cause);
        }
    }

    static final class Node {
        Node left, right;
        int depth;

        Node(int depth) {
            this.depth = depth;
            left = depth == 0 ? null : new Node(depth - 1);
            right = depth == 0 ? null : new Node(depth - 1);
        }
    }

    static final Map<String, Object> COLLECTIONS = new LinkedHashMap<>();
    static final Map<String, Object> SCALARS = new LinkedHashMap<>();
    static final Map<Object, String> KEYS = new HashMap<>();
    static final Map<String, Integer> LARGE = new ConcurrentHashMap<>();
    static final Basket BASKET = new Basket();
    static final Node TREE = new Node(12);
    static final List<Object> LOOP = new ArrayList<>();
    static final byte[] TEXT = "first é\nsecond".getBytes(StandardCharsets.UTF_8);
    static final byte[] BINARY = new byte[5000];
    static final char[] CHARS = "pa\u001bss".toCharArray();
    static final String HOSTILE = "\u001b[2J\u202e";
    static final Colour FAVOURITE = Colour.GREEN;
    static final Object NOTHING = null;
    static final Throwable EMPTIED = new java.nio.file.NoSuchFileException("/no/such");
    static Throwable thrown;

    static <T extends Collection<Object>> T fill(T collection) {
        for (int i = 0; i < 20; i++) {
            collection.add("e" + i * 7 % 20);
        }
        return collection;
    }

    static <T extends Map<Object, Object>> T fill(T map) {
        for (int i = 0; i < 20; i++) {
            map.put(("k" + i * 7 % 20).intern(), i);
        }
        return map;
    }

    static void add(Object... all) {
        for (Object collection : all) {
            COLLECTIONS.put(COLLECTIONS.size() + " " + collection.getClass().getName(), collection);
        }
    }

    static void addCollections() throws ReflectiveOperationException {
        List<Object> list = fill(new ArrayList<>());
        Map<Object, Object> map = fill(new HashMap<>());
        Queue<Object> deque = fill(new ArrayDeque<>(32)), ring = fill(new ArrayBlockingQueue<>(20));
        for (int i = 0; i < 25; i++) {
            deque.add(deque.remove());
            ring.add(ring.remove());
        }
        Queue<Object> linked = fill(new LinkedBlockingQueue<>()), lockFree = fill(new ConcurrentLinkedQueue<>());
        linked.remove();
        lockFree.remove();
        Map<Object, Object> withNulls = new HashMap<>(), identities = fill(new IdentityHashMap<>());
        withNulls.put(null, "of null");
        withNulls.put("to null", null);
        identities.put(null, 1);
        Map<Colour, String> byColour = new EnumMap<>(Colour.class);
        byColour.put(Colour.BLUE, null);
        byColour.put(Colour.RED, "r");
        Map<Object, Object> skipping = fill(new ConcurrentSkipListMap<>()), weak = fill(new WeakHashMap<>(2, 8));
        skipping.remove("k7");
        Map<Clash, Integer> crowded = new ConcurrentHashMap<>(128), crowdedPlain = new HashMap<>(128);
        for (int i = 0; i < 12; i++) {
            crowded.put(new Clash(i), i);
            crowdedPlain.put(new Clash(i), i);
        }
        add(list, list.subList(3, 9).subList(1, 4), deque, ring, linked, lockFree, map, map.keySet(), map.values(),
            fill(new TreeMap<>()).keySet(), fill(new TreeMap<>()).values(), map.entrySet(),
            fill(new TreeMap<>()).entrySet(), withNulls, identities, byColour, skipping, weak, crowded.values(), crowdedPlain.values(),
            fill(new LinkedList<>()), fill(new Stack<>()), fill(new CopyOnWriteArrayList<>()), Arrays.asList("a", null),
            fill(new PriorityQueue<>()), fill(new PriorityBlockingQueue<>()), fill(new LinkedBlockingDeque<>()),
            fill(new ConcurrentLinkedDeque<>()), fill(new HashSet<>()), fill(new LinkedHashSet<>()),
            fill(new TreeSet<>()), fill(new ConcurrentSkipListSet<>()), fill(new CopyOnWriteArraySet<>()),
            fill(ConcurrentHashMap.newKeySet()), fill(Collections.newSetFromMap(new TreeMap<>())),
            EnumSet.of(Colour.RED, Colour.BLUE), EnumSet.range(Character.UnicodeScript.THAI, Character.UnicodeScript.LISU),
            fill(new LinkedHashMap<>()), fill(new TreeMap<>()), fill(new ConcurrentHashMap<>()), fill(new Hashtable<>()),
            fill(new Properties()), new HashMap<>(), new ArrayList<>(), new ConcurrentSkipListMap<>(),
            Collections.emptyList(), Collections.emptyMap(), Collections.singleton("s"),
            Collections.singletonMap("k", 1), Collections.unmodifiableList(Collections.synchronizedList(list)),
            Collections.unmodifiableMap(Collections.checkedMap(map, Object.class, Object.class)));
        if (!System.getProperty("java.version").startsWith("1.")) {
            for (int size : new int[] {0, 1, 2, 20}) {
                Map<Object, Object> some = new HashMap<>();
                list.subList(0, size).forEach(it -> some.put(it, size));
                add(List.class.getMethod("copyOf", Collection.class).invoke(null, some.keySet()),
                    Set.class.getMethod("copyOf", Collection.class).invoke(null, some.keySet()),
                    Map.class.getMethod("copyOf", Map.class).invoke(null, some));
            }
        }
    }

    static void descend(int depth) {
        if (depth == 0) {
            Integer.parseInt("x");
        }
        descend(depth - 1);
    }

    static void refuse() {
        try {
            descend(40);
        } catch (NumberFormatException cause) {
            Refusal refusal = new Refusal(cause);
            refusal.addSuppressed(new ArithmeticException());
            throw refusal;
        }
    }

    public static void main(String[] args) throws ReflectiveOperationException {
        addCollections();
        for (Object scalar : new Object[] {-7, 1L << 40, (short) 3, (byte) -1, 2.5, 0.1f, true, Colour.BLUE,
            new BigDecimal("-0.050"), new BigDecimal("123456789012345678901234.5"), BigInteger.TEN.pow(30).negate(),
            BigInteger.ZERO, String.class}) {
            SCALARS.put(scalar.toString(), scalar);
        }
        Object[] keys = {"text", 5, 6L, -7L, 'c', true, null, Colour.GREEN, "é🧵"};
        Arrays.stream(keys).forEach(key -> KEYS.put(key, "of " + key));
        for (int i = 0; i < 50_000; i++) {
            LARGE.put("key-" + i, i);
        }
        BASKET.add("tea");
        LOOP.addAll(Arrays.asList(LOOP, Optional.of("x"), new AtomicBoolean(true), new StringBuilder("built")));
        EMPTIED.setStackTrace(new StackTraceElement[0]);
        BINARY[1] = 'A';
        try {
            refuse();
        } catch (Refusal refusal) {
            thrown = refusal;
        }
        Fixture.on("contents", () -> {
            StringJoiner all = new StringJoiner("\t");
            COLLECTIONS.forEach((name, it) -> {
                StringJoiner one = new StringJoiner("|").add(name);
                (it instanceof Map ? ((Map<?, ?>) it).entrySet() : (Collection<?>) it).forEach(entry -> one.add("" + entry));
                all.add(one.toString());
            });
            return all;
        });
        Fixture.on("trace", () -> {
            StringWriter text = new StringWriter();
            thrown.printStackTrace(new PrintWriter(text));
            return text.toString().replace('\n', '|');
        });
        Fixture.ready();
    }
}
