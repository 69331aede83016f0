//! The loader and module that a stack trace prints before a class's name.

use std::fmt;

use jweft_model::{Class, Heap, Object, Result, Value};
use rustc_hash::FxHashSet;

use crate::{Library, cached};

/// Where a class comes from. It displays as `StackTraceElement.toString()` begins: `java.base/`, `loader//` or nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Origin {
    /// `StackTraceElement.getClassLoaderName()`.
    pub loader: Option<String>,
    /// `StackTraceElement.getModuleName()`.
    pub module: Option<String>,
    /// `StackTraceElement.getModuleVersion()`.
    pub version: Option<String>,
    /// One of the JDK's own loaders, whose names are not printed.
    pub builtin_loader: bool,
    /// A module that is tied to `java.base`, whose version is not printed.
    pub jdk_module: bool,
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let loader = self.loader.as_ref().filter(|_| !self.builtin_loader);
        if let Some(loader) = loader {
            write!(f, "{loader}/")?;
        }
        match (&self.module, &self.version) {
            (Some(module), Some(version)) if !self.jdk_module => write!(f, "{module}@{version}/"),
            (Some(module), _) => write!(f, "{module}/"),
            (None, _) if loader.is_some() => f.write_str("/"),
            (None, _) => Ok(()),
        }
    }
}

impl Library {
    /// A class's loader and module. Not cached. Empty on a JDK without modules.
    pub fn origin(&self, heap: &dyn Heap, class: Class) -> Result<Origin> {
        let mut origin = Origin::default();
        let Some(mirror) = heap.mirror(class)? else {
            return Ok(origin);
        };
        let Some(module) = self
            .try_get(heap, mirror, "module")?
            .and_then(Value::object)
        else {
            return Ok(origin);
        };
        if let Some(loader) = self.follow(heap, mirror, &["classLoader"])? {
            origin.loader = self
                .loader_name(heap, loader)?
                .filter(|name| !name.is_empty());
            origin.builtin_loader =
                self.is_a(heap, loader, "jdk.internal.loader.BuiltinClassLoader")?;
        }
        origin.module = self.string_at(heap, module, &["name"])?;
        if let Some(name) = &origin.module {
            origin.version = self.string_at(heap, module, &["descriptor", "version", "version"])?;
            let boot = self
                .get_static(heap, "java.lang.System", "bootLayer")?
                .and_then(Value::object);
            origin.jdk_module = match boot {
                Some(boot) => {
                    // `java.base` is made before any layer.
                    (name == "java.base" || self.follow(heap, module, &["layer"])? == Some(boot))
                        && cached(&self.hashed_modules, || self.hashed_modules(heap, boot))?
                            .contains(name)
                }
                None => true,
            };
        }
        Ok(origin)
    }

    fn loader_name(&self, heap: &dyn Heap, loader: Object) -> Result<Option<String>> {
        // OpenJ9 has a ClassLoader of its own.
        let renamed = self.try_get(heap, loader, "classLoaderName")?.is_some();
        self.string_at(
            heap,
            loader,
            &[if renamed { "classLoaderName" } else { "name" }],
        )
    }

    /// The modules whose hashes `java.base` records, and so can't be upgraded apart from it.
    fn hashed_modules(&self, heap: &dyn Heap, boot_layer: Object) -> Result<FxHashSet<String>> {
        let entries = |object, path| {
            self.follow(heap, object, path)?
                .map_or(Ok(Vec::new()), |map| self.entries(heap, map))
        };
        let mut names = FxHashSet::default();
        for (name, module) in entries(boot_layer, &["cf", "nameToModule"])? {
            if let Some(module) = module
                && self.string(heap, name)? == "java.base"
            {
                for (hashed, _) in entries(module, &["mref", "recordedHashes", "nameToHash"])? {
                    names.extend([self.string(heap, hashed)?, "java.base".to_owned()]);
                }
            }
        }
        Ok(names)
    }
}
