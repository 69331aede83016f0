//! Where the target says that a class came from, which is where its source may be too.

use std::path::PathBuf;

use jweft_model::{Class, Result};

use crate::Session;

impl Session {
    /// The jar or the folder that a class was loaded from, as a URL's path. `None` for the JDK's own classes.
    pub fn code_source(&self, class: Class) -> Result<Option<String>> {
        let Some(mirror) = self.vm().heap().mirror(class)? else {
            return Ok(None);
        };
        let mirror = self.objects().at(mirror);
        // Until JDK 25 the field is one that HotSpot adds.
        let mut at = mirror
            .get("protectionDomain")?
            .or(mirror.get("protection_domain")?);
        for field in ["codesource", "location", "path"] {
            at = at.map_or(Ok(None), |it| it.get(field))?;
        }
        at.map(|path| path.string()).transpose()
    }

    /// Where this machine may have the target's JDK, best first.
    pub fn java_homes(&self) -> Vec<PathBuf> {
        let libraries = self
            .process()
            .modules()
            .iter()
            .filter(|it| it.name() == "libjvm.so");
        let found = libraries.flat_map(|library| {
            let file = library.file().ok().map(|(path, _)| path.to_owned());
            file.into_iter()
                .chain(self.process().local_paths(library.path()))
        });
        let home = |library: PathBuf| {
            Some(
                library
                    .ancestors()
                    .find(|it| it.ends_with("lib"))?
                    .parent()?
                    .to_owned(),
            )
        };
        found.filter_map(home).collect()
    }
}
