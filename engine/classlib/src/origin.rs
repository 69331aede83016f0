//! The loader and module that a stack trace prints before a class's name.

use std::fmt;

use jweft_model::{Class, Result};
use rustc_hash::FxHashSet;

use crate::{ObjectRef, Objects, cached};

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

impl Objects<'_> {
    /// A class's loader and module. Not cached. Empty on a JDK without modules.
    pub fn origin(self, class: Class) -> Result<Origin> {
        let mut origin = Origin::default();
        let Some(mirror) = self.heap.mirror(class)?.map(|it| self.at(it)) else {
            return Ok(origin);
        };
        let Some(module) = mirror.get("module")? else {
            return Ok(origin);
        };
        if let Some(loader) = mirror.field("classLoader")?.object() {
            // OpenJ9 has a ClassLoader of its own.
            let name = loader
                .try_field("classLoaderName")?
                .map_or_else(|| loader.field("name"), Ok)?;
            origin.loader = name.string()?.filter(|name| !name.is_empty());
            origin.builtin_loader = loader.is_a("jdk.internal.loader.BuiltinClassLoader")?;
        }
        origin.module = module.field("name")?.string()?;
        if let Some(name) = &origin.module {
            let version = module.follow(&["descriptor", "version", "version"])?;
            origin.version = version.map(ObjectRef::string).transpose()?;
            origin.jdk_module = match self.static_object("java.lang.System", "bootLayer")? {
                // `java.base` is made before any layer.
                Some(boot) => {
                    (name == "java.base" || module.field("layer")?.object() == Some(boot))
                        && cached(&self.library.hashed_modules, || hashed_modules(boot))?
                            .contains(name)
                }
                None => true,
            };
        }
        Ok(origin)
    }
}

/// The modules whose hashes `java.base` records, and so can't be upgraded apart from it.
fn hashed_modules<'a>(boot_layer: ObjectRef<'a>) -> Result<FxHashSet<String>> {
    let entries = |object: ObjectRef<'a>, path: &[&'a str]| {
        object
            .follow(path)?
            .map_or(Ok(Vec::new()), ObjectRef::entries)
    };
    let mut names = FxHashSet::default();
    for (name, module) in entries(boot_layer, &["cf", "nameToModule"])? {
        if let Some(module) = module
            && name.string()? == "java.base"
        {
            for (hashed, _) in entries(module, &["mref", "recordedHashes", "nameToHash"])? {
                names.extend([hashed.string()?, "java.base".to_owned()]);
            }
        }
    }
    Ok(names)
}
