//! Reading fields by name.

use jweft_model::{Object, Value};

use crate::heap::{SyntheticHeap, error, reference, wild_object};

/// A pool whose bag has three waiters, and whose other fields are null.
fn pool() -> (SyntheticHeap, Object) {
    let mut heap = SyntheticHeap::new();
    heap.declare("a.Bag", &["I waiters", "J total", "B level", "Z open"]);
    heap.declare("a.Pool", &["L bag", "L parent"]);
    let fields = [
        ("waiters", Value::Int(3)),
        ("total", Value::Long(1 << 40)),
        ("level", Value::Byte(-2)),
        ("open", Value::Boolean(true)),
    ];
    let bag = heap.object("a.Bag", &fields);
    let pool = heap.object("a.Pool", &[("bag", reference(bag))]);
    (heap, pool)
}

#[test]
fn fields_are_read_by_name_and_integers_of_any_width_alike() {
    let (heap, pool) = pool();
    let bag = heap.at(pool).field("bag").unwrap();
    let int = |name| bag.field(name).unwrap().int().unwrap();
    assert_eq!(["waiters", "total", "level"].map(int), [3, 1 << 40, -2]);
    assert!(bag.field("open").unwrap().boolean().unwrap());
}

#[test]
fn errors_name_the_object_and_the_field() {
    let (heap, pool) = pool();
    let field = |name| heap.at(pool).field(name);
    let about = |what| format!("cannot read the object at {pool}: {what}");
    assert_eq!(error(field("size")), about("a a.Pool has no field size"));
    let (bag, parent) = (field("bag").unwrap(), field("parent").unwrap());
    assert_eq!(error(parent.field("bag")), about("its parent is no object"));
    assert_eq!(error(bag.int()), about("its bag is no number"));
    assert_eq!(error(bag.boolean()), about("its bag is no boolean"));
}

#[test]
fn get_forgives_a_missing_field_and_follow_forgives_only_null() {
    let (heap, pool) = pool();
    let pool = heap.at(pool);
    assert!(pool.get("size").unwrap().is_none());
    assert!(pool.follow(&["parent", "bag"]).unwrap().is_none());
    assert!(error(pool.follow(&["bag", "size"])).ends_with("a.Bag has no field size"));
}

#[test]
fn a_name_that_two_classes_share_is_the_superclasses_unless_the_declarer_is_named() {
    let mut heap = SyntheticHeap::new();
    heap.declare("jdk.Task", &["I state"]);
    heap.declare("app.Job extends jdk.Task", &["I state"]);
    let job = heap.object("app.Job", &[("state", Value::Int(7))]);
    let job = heap.at(job);
    let declared_by = |class| job.field_of(class, "state").and_then(|it| it.int());
    assert_eq!(job.field("state").unwrap().int().unwrap(), 0);
    assert_eq!(declared_by("jdk.Task").unwrap(), 0);
    assert_eq!(declared_by("app.Job").unwrap(), 7);
    assert!(error(declared_by("app.Other")).ends_with("has no field app.Other.state"));
    assert!(job.is_a("jdk.Task").unwrap() && !job.is_a("app.Other").unwrap());
}

#[test]
fn a_static_field_is_no_field_of_an_object() {
    let (mut heap, pool) = pool();
    heap.set_static("a.Pool", "LIMIT", Value::Int(8));
    assert!(heap.at(pool).try_field("LIMIT").unwrap().is_none());
    let value = |class, name| heap.view().static_value(class, name).unwrap();
    assert_eq!(value("a.Pool", "LIMIT"), Some(Value::Int(8)));
    assert_eq!(
        [value("a.Pool", "bag"), value("a.Unloaded", "LIMIT")],
        [None; 2]
    );
}

#[test]
fn arrays_keep_their_nulls_and_their_bounds() {
    let (mut heap, pool) = pool();
    let (array, bytes) = (
        heap.references(&[None, Some(pool)]),
        heap.primitives("[B", b"ab"),
    );
    let elements = heap.at(array).elements().unwrap();
    let elements = elements.map(|it| it.unwrap().map(|it| it.object()));
    assert_eq!(Vec::from_iter(elements), [None, Some(pool)]);
    assert!(error(heap.at(array).element(2)).ends_with("it has no element 2"));
    assert!(error(heap.at(bytes).length()).ends_with("it is no array of references"));
}

/// Nodes that each link to the next.
fn list(length: usize) -> (SyntheticHeap, Vec<Object>) {
    let mut heap = SyntheticHeap::new();
    heap.declare("a.Node", &["L next"]);
    let nodes = Vec::from_iter((0..length).map(|_| heap.object("a.Node", &[])));
    for pair in nodes.windows(2) {
        heap.set(pair[0], "next", reference(pair[1]));
    }
    (heap, nodes)
}

#[test]
fn a_list_gives_its_nodes_in_order() {
    let (heap, nodes) = list(5);
    let walked = heap
        .at(nodes[0])
        .list("next")
        .map(|it| it.unwrap().object());
    assert_eq!(Vec::from_iter(walked), nodes);
}

#[test]
fn a_cyclic_list_gives_every_node_and_soon_ends_with_an_error() {
    for (length, back_to) in (1..12).flat_map(|length| (0..length).map(move |it| (length, it))) {
        let (mut heap, nodes) = list(length);
        heap.set(nodes[length - 1], "next", reference(nodes[back_to]));
        let mut walked = Vec::from_iter(heap.at(nodes[0]).list("next").take(4 * length));
        assert!(error(walked.pop().unwrap()).ends_with("its next links form a cycle"));
        let walked = Vec::from_iter(walked.into_iter().map(|it| it.unwrap().object()));
        assert_eq!(walked[..length], nodes);
    }
}

#[test]
fn a_list_with_a_wild_link_ends_with_an_error_that_names_the_address() {
    let (mut heap, nodes) = list(2);
    heap.set(nodes[1], "next", reference(wild_object()));
    let last = heap.at(nodes[0]).list("next").last().unwrap();
    assert!(error(last).starts_with("cannot read the object at 0xdead0000"));
}
