//! Finding the virtual threads in the root's `ConcurrentHashMap`, whatever shape that is in.

use jweft_model::{Heap, Object, Reach, Topic};

use crate::heap::{SyntheticHeap, reference, wild_object};
use crate::jdk::{MAP, NEW, NODE, PARKED, TERMINATED};

fn parked<const N: usize>() -> (SyntheticHeap, [Object; N]) {
    let mut heap = SyntheticHeap::of_jdk();
    let threads = std::array::from_fn(|index| heap.virtual_thread(31 + index as i64, PARKED));
    (heap, threads)
}

fn find(heap: &SyntheticHeap, reach: Reach) -> Vec<Object> {
    (heap.library().find_virtual_threads(heap, reach, &[])).unwrap()
}

/// The threads that are found if the root's set has these bins.
fn find_in(heap: &mut SyntheticHeap, bins: &[Option<Object>]) -> Vec<Object> {
    let set = heap.key_set(bins);
    heap.root(set);
    find(heap, Reach::Alive)
}

#[test]
fn every_key_of_every_bin_is_found_and_garbage_is_not() {
    let (mut heap, [a, b, c, d, _garbage]) = parked();
    let bins = [heap.bin(&[d, a, c]), None, None, heap.bin(&[b])];
    assert_eq!(find_in(&mut heap, &bins), [a, b, c, d]);
    assert!(heap.warnings().is_empty());
}

#[test]
fn a_node_far_ahead_of_the_sweep_is_read_later() {
    let (mut heap, [a, b, c]) = parked();
    let bins = [heap.bin(&[a]), heap.bin(&[b])];
    heap.skip(64 << 20);
    let far = heap.bin(&[c]).unwrap();
    heap.set(bins[0].unwrap(), "next", reference(far));
    assert_eq!(find_in(&mut heap, &bins), [a, b, c]);
    assert!(heap.warnings().is_empty());
}

#[test]
fn a_tree_bin_is_read_as_a_list_and_a_reservation_is_empty() {
    let (mut heap, threads) = parked::<3>();
    heap.declare(&format!("{MAP}$TreeBin extends {NODE}"), &["L first"]);
    heap.declare(&format!("{MAP}$ReservationNode extends {NODE}"), &[]);
    let first = reference(heap.bin(&threads).unwrap());
    let tree = heap.object(&format!("{MAP}$TreeBin"), &[("first", first)]);
    let reservation = heap.object(&format!("{MAP}$ReservationNode"), &[]);
    assert_eq!(
        find_in(&mut heap, &[Some(tree), Some(reservation)]),
        threads
    );
    assert!(heap.warnings().is_empty());
}

#[test]
fn in_mid_resize_only_the_bins_that_have_moved_are_read_from_the_new_table() {
    let (mut heap, [a, b, c, half_copied]) = parked();
    let forwarding = format!("{MAP}$ForwardingNode");
    heap.declare(&format!("{forwarding} extends {NODE}"), &["L nextTable"]);
    let larger = [
        heap.bin(&[a]),
        heap.bin(&[half_copied]),
        heap.bin(&[b]),
        None,
    ];
    let larger = reference(heap.references(&larger));
    let bins = [
        Some(heap.object(&forwarding, &[("nextTable", larger)])),
        heap.bin(&[c]),
    ];
    assert_eq!(find_in(&mut heap, &bins), [a, b, c]);
    assert!(heap.warnings().is_empty());
}

#[test]
fn a_damaged_map_is_a_gap_and_the_heap_is_scanned_in_its_place() {
    type Bins = fn(&mut SyntheticHeap, Object) -> Vec<Option<Object>>;
    let cyclic: Bins = |heap, node| {
        heap.set(node, "next", reference(node));
        vec![Some(node)]
    };
    let wild: Bins = |_, node| vec![Some(wild_object()), Some(node)];
    let odd: Bins = |_, node| vec![Some(node); 3];
    for (bins, cause) in [
        (cyclic, "its nodes form a cycle"),
        (wild, "0xdead0000"),
        (odd, "its table has 3 bins"),
    ] {
        let (mut heap, [listed, lost]) = parked();
        let node = heap.bin(&[listed]).unwrap();
        let bins = bins(&mut heap, node);
        assert_eq!(find_in(&mut heap, &bins), [listed, lost]);
        assert!(heap.warnings().has_gaps());
        assert!(heap.messages()[0].contains(cause), "{:?}", heap.messages());
    }
}

#[test]
fn unstarted_and_ended_threads_are_sought_in_a_small_heap_or_on_request() {
    let (mut heap, [alive]) = parked();
    let [new, ended] = [NEW, TERMINATED].map(|state| heap.virtual_thread(40, state));
    let bin = heap.bin(&[alive]);
    assert_eq!(find_in(&mut heap, &[bin]), [alive, new, ended]);
    heap.used_bytes = 1 << 30;
    assert_eq!(find(&heap, Reach::Heap), [alive, new, ended]);
    assert!(heap.warnings().is_empty());
    assert_eq!(find(&heap, Reach::Alive), [alive]);
    let topics = Vec::from_iter(heap.warnings().list().iter().map(|it| it.topic));
    assert_eq!(topics, [Topic::Unstarted]);
    assert!(!heap.warnings().has_gaps());
}
