//! Keeps a VM's layouts from one stop of a process to the next.

use std::cell::RefCell;
use std::path::PathBuf;
use std::rc::Rc;

use jweft_target::{Module, Process};

use crate::Result;

/// One build of a VM's library, as one process has loaded it.
#[derive(PartialEq)]
struct LoadedLibrary {
    pid: Option<u32>,
    path: PathBuf,
    bias: u64,
    build_id: Option<Vec<u8>>,
}

/// The layouts of the VM that was opened last. They describe its library, so they stay true while that is loaded.
pub struct LayoutCache<T>(RefCell<Option<(LoadedLibrary, Rc<T>)>>);

impl<T> Default for LayoutCache<T> {
    fn default() -> Self {
        Self(RefCell::default())
    }
}

impl<T> LayoutCache<T> {
    /// Calls `open` with the layouts of `library`, which `read` gives unless they are known.
    ///
    /// They are kept only if `open` succeeds, since a library that is still loading may not have filled them in.
    pub fn open<V>(
        &self,
        process: &Process,
        library: &Module,
        read: impl FnOnce() -> Result<T>,
        open: impl FnOnce(Rc<T>) -> Result<V>,
    ) -> Result<V> {
        let loaded = LoadedLibrary {
            pid: process.pid(),
            path: library.path().to_owned(),
            bias: library.bias(),
            build_id: library.build_id().map(<[u8]>::to_vec),
        };
        let known = self.0.take().filter(|(known, _)| *known == loaded);
        let layouts = known.map_or_else(|| read().map(Rc::new), |(_, layouts)| Ok(layouts))?;
        let vm = open(layouts.clone())?;
        self.0.replace(Some((loaded, layouts)));
        Ok(vm)
    }
}
