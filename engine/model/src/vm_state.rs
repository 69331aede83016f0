//! The states that the VMs and `VirtualThread` keep, which are finer than `Thread.getState()`.

macro_rules! vm_states {
    ($($variant:ident = $name:literal,)*) => {
        /// A virtual thread's state as `VirtualThread` names it, or a platform thread's as the VM does.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[allow(missing_docs, reason = "each is the constant of that name")]
        pub enum VmState {
            $($variant,)*
        }

        impl VmState {
            /// Every state.
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            /// The word used in records, which is also the name of `VirtualThread`'s constant.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }
        }
    };
}

vm_states! {
    New = "NEW",
    Started = "STARTED",
    Runnable = "RUNNABLE",
    Running = "RUNNING",
    Parking = "PARKING",
    Parked = "PARKED",
    Pinned = "PINNED",
    TimedParking = "TIMED_PARKING",
    TimedParked = "TIMED_PARKED",
    TimedPinned = "TIMED_PINNED",
    Unparked = "UNPARKED",
    Yielding = "YIELDING",
    Yielded = "YIELDED",
    Blocking = "BLOCKING",
    Blocked = "BLOCKED",
    Unblocked = "UNBLOCKED",
    Waiting = "WAITING",
    Wait = "WAIT",
    TimedWaiting = "TIMED_WAITING",
    TimedWait = "TIMED_WAIT",
    Terminated = "TERMINATED",
    Sleeping = "SLEEPING",
    Uninitialized = "UNINITIALIZED",
    InJava = "IN_JAVA",
    InNative = "IN_NATIVE",
    InVm = "IN_VM",
    NewTrans = "NEW_TRANS",
    InNativeTrans = "IN_NATIVE_TRANS",
    InVmTrans = "IN_VM_TRANS",
    InJavaTrans = "IN_JAVA_TRANS",
    BlockedTrans = "BLOCKED_TRANS",
}
