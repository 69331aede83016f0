// Reads a heap dump with jhat's parser, which JDK 8 has in tools.jar, and prints what it finds as JSON.
// Run: jjs -cp tools.jar jhat.js -- FILE
var parser = Packages.com.sun.tools.hat.internal.parser;
var model = Packages.com.sun.tools.hat.internal.model;
var file = arguments[0];

function hiddenField(object, name) {
  var field = object.getClass().getDeclaredField(name);
  field.setAccessible(true);
  return field.get(object);
}

function address(id) {
  return "0x" + java.lang.Long.toHexString(id);
}

function frame(found) {
  return [found.className, found.methodName, found.sourceFileName, found.lineNumber];
}

function value(thing) {
  if (thing instanceof model.JavaHeapObject) return address(thing.id);
  return String(thing);
}

var input = new parser.PositionDataInputStream(new java.io.BufferedInputStream(new java.io.FileInputStream(file)));
input.readInt();
var reader = new parser.HprofReader(file, input, 1, true, 0);
var heap = reader.read();
heap.resolve(false);

var found = { threads: {}, locals: [], sticky: [], orders: {} };
var traces = hiddenField(reader, "stackTraces");
for each (var root in hiddenField(reader, "threadObjects").values()) {
  var thread = heap.findThing(hiddenField(root, "threadId"));
  found.threads[value(thread.getField("tid"))] = Java.from(traces.get(hiddenField(root, "stackSeq")).frames).map(frame);
}
for each (var root in heap.rootsArray) {
  if (root.type == model.Root.SYSTEM_CLASS) found.sticky.push(heap.findThing(root.id).name);
  if (root.type != model.Root.JAVA_LOCAL && root.type != model.Root.NATIVE_LOCAL) continue;
  found.locals.push({
    jni: root.type == model.Root.NATIVE_LOCAL,
    thread: value(heap.findThing(hiddenField(root, "refererId")).getField("tid")),
    // jhat cuts a root's trace beneath its frame.
    frame: root.stackTrace.frames.length - 1,
    address: address(root.id),
    "class": heap.findThing(root.id).clazz.name,
  });
}
var orders = heap.findClass("Exhibits$Order");
found.made = value(orders.getStaticField("made"));
for each (var order in java.util.Collections.list(orders.getInstances(false))) {
  var fields = (found.orders[address(order.id)] = {});
  for each (var field in orders.fieldsForInstance) fields[field.name] = value(order.getField(field.name));
  var large = order.getField("large").elements;
  fields.large = [large.length, Number(large[large.length - 1])];
  fields.codes = Java.from(order.getField("codes").elements);
  fields.mixed = Java.from(order.getField("mixed").elements).map(value);
}
print(JSON.stringify(found).replace(/[^ -~]/g, function (c) {
  return "\\u" + (0x10000 + c.charCodeAt(0)).toString(16).slice(1);
}));
