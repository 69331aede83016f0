//! The tree of executors and scopes.

use jweft_model::{Heap, Object, Reach, Value};

use crate::heap::{SyntheticHeap, reference};
use crate::jdk::{CONTAINER, CONTAINERS, PARKED, STATUS_RUNNABLE};

const EXECUTOR: &str = "java.util.concurrent.ThreadPerTaskExecutor";
const FLOCK: &str = "jdk.internal.misc.ThreadFlock";
const SCOPE: &str = "jdk.internal.misc.ThreadFlock$ThreadContainerImpl";
const WEAK: &str = "java.lang.ref.WeakReference";

/// An executor runs a request, which has opened one scope inside another and forked a subtask in the inner one.
struct Server {
    heap: SyntheticHeap,
    request: Object,
    subtask: Object,
    /// The root, the executor and the two scopes.
    containers: [Object; 4],
}

impl Server {
    fn new() -> Self {
        let mut heap = SyntheticHeap::of_jdk();
        heap.declare(&format!("{EXECUTOR} extends {CONTAINER}"), &["L threads"]);
        heap.declare(&format!("{SCOPE} extends {CONTAINER}"), &["L flock"]);
        heap.declare(FLOCK, &["L threads", "L name"]);
        heap.declare(WEAK, &["L referent"]);
        let [request, subtask] = [31, 32].map(|id| heap.virtual_thread(id, PARKED));
        let platform = heap.platform_thread(24, STATUS_RUNNABLE);
        let (none, tasks) = (heap.set_of(&[]), heap.set_of(&[request, platform]));
        let root = heap.root(none);
        let executor = heap.object(EXECUTOR, &[("threads", reference(tasks))]);
        heap.set(request, "container", reference(executor));
        // The collector has cleared the second reference.
        let registered = [Some(executor), None]
            .map(|it| heap.object(WEAK, &[("referent", Value::Reference(it))]));
        let registry = heap.set_of(&registered);
        heap.set_static(CONTAINERS, "CONTAINER_REGISTRY", reference(registry));

        let outer = open_scope(&mut heap, request, "outer", &[]);
        // A scope of another kind may lie between two containers.
        let between = heap.object("jdk.internal.vm.StackableScope", &[]);
        push_scope(&mut heap, request, between);
        let inner = open_scope(&mut heap, request, "inner", &[subtask]);
        Self {
            heap,
            request,
            subtask,
            containers: [root, executor, outer, inner],
        }
    }

    /// Each container's object and parent.
    fn tree(&self) -> Vec<(Object, Option<usize>)> {
        let found = self
            .heap
            .library()
            .containers(&self.heap, &[self.request], &[]);
        Vec::from_iter(found.unwrap().iter().map(|it| (it.object, it.parent)))
    }
}

fn open_scope(heap: &mut SyntheticHeap, owner: Object, name: &str, threads: &[Object]) -> Object {
    let (name, threads) = (heap.string(name), heap.set_of(threads));
    let fields = [("name", reference(name)), ("threads", reference(threads))];
    let flock = heap.object(FLOCK, &fields);
    let scope = heap.object(SCOPE, &[("flock", reference(flock))]);
    push_scope(heap, owner, scope);
    scope
}

fn push_scope(heap: &mut SyntheticHeap, owner: Object, scope: Object) {
    let previous = heap.at(owner).field("headStackableScopes").unwrap().value();
    heap.set(scope, "previous", previous);
    heap.set(scope, "owner", reference(owner));
    heap.set(owner, "headStackableScopes", reference(scope));
}

#[test]
fn a_scope_lies_in_the_one_before_it_or_else_in_its_owners_container() {
    let server = Server::new();
    let parents = [None, Some(0), Some(1), Some(2)];
    let expected = Vec::from_iter(server.containers.into_iter().zip(parents));
    assert_eq!(server.tree(), expected);
    assert!(server.heap.warnings().is_empty());
}

#[test]
fn a_scope_has_its_flocks_name_and_its_owner() {
    let Server { heap, request, .. } = &Server::new();
    let inner = &heap.library().containers(heap, &[*request], &[]).unwrap()[3];
    assert_eq!(
        (inner.name.as_deref(), inner.owner),
        (Some("inner"), Some(*request))
    );
}

#[test]
fn subtasks_are_found_through_their_scopes_owner_and_platform_threads_are_left_out() {
    let server = Server::new();
    let heap = &server.heap;
    let found = heap.library().find_virtual_threads(heap, Reach::Alive, &[]);
    assert_eq!(found.unwrap(), [server.request, server.subtask]);
    assert!(heap.warnings().is_empty());
}

#[test]
fn a_cycle_of_scopes_costs_only_those_scopes() {
    let mut server = Server::new();
    let [root, executor, outer, inner] = server.containers;
    server.heap.set(outer, "previous", reference(inner));
    assert_eq!(server.tree(), [(root, None), (executor, Some(0))]);
    assert!(server.heap.warnings().has_gaps());
    assert!(server.heap.messages()[0].ends_with("the scopes around it form a cycle"));
}

#[test]
fn a_jvm_that_has_not_made_the_root_has_no_containers() {
    let heap = SyntheticHeap::of_jdk();
    assert!(
        heap.library()
            .containers(&heap, &[], &[])
            .unwrap()
            .is_empty()
    );
    assert!(heap.warnings().is_empty());
}
