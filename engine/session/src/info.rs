//! What a JVM says of itself.

use jweft_model::{Description, Error, Result, Settings, limits};
use jweft_recognisers::masked_setting;

use crate::Session;

/// Far more than any program has.
const MOST_PROPERTIES: usize = 100_000;

/// A JVM's process, settings and use of memory.
pub struct Info {
    /// Which JVM it is.
    pub description: Description,
    /// The process id, as the JVM sees it.
    pub pid: Option<u32>,
    /// What only the VM knows.
    pub settings: Settings,
    /// The system properties, by name. Untrusted text.
    pub properties: Vec<(String, String)>,
}

impl Session {
    /// Without `shows_secrets`, the values that look like secrets are masked.
    pub fn info(&self, shows_secrets: bool) -> Result<Info> {
        let settings = self.settings(shows_secrets)?;
        let properties = self.warnings().survive(
            "the system properties are missing",
            self.properties(shows_secrets),
        )?;
        Ok(Info {
            description: self.vm().description().clone(),
            pid: self.process().pid(),
            settings,
            properties: properties.unwrap_or_default(),
        })
    }

    pub(crate) fn settings(&self, shows_secrets: bool) -> Result<Settings> {
        let settings = self.warnings().survive(
            "the command line, the flags and the collections are missing",
            self.vm().settings(),
        )?;
        let mut settings = settings.unwrap_or_default();
        if !shows_secrets {
            let words = settings.options.iter_mut().chain(&mut settings.command);
            let flags = settings.flags.iter_mut().map(|it| &mut it.1);
            words
                .chain(flags)
                .for_each(|it| *it = masked_setting("", it));
        }
        Ok(settings)
    }

    /// The system properties, by name.
    pub fn properties(&self, shows_secrets: bool) -> Result<Vec<(String, String)>> {
        let field = |name| self.objects().static_object("java.lang.System", name);
        // OpenJ9 has a class library of its own.
        let all = field("props")?.map_or_else(|| field("systemProperties"), |it| Ok(Some(it)))?;
        let all = all.map(|it| it.collection()).transpose()?.flatten();
        let all = all.ok_or_else(|| Error::unsupported("they are in no map that jweft knows"))?;
        let mut properties = Vec::new();
        for entry in all.first(MOST_PROPERTIES)? {
            if let (Some(name), Some(value)) = (entry.key, entry.value)
                && name.is_string()?
                && value.is_string()?
            {
                properties.push((
                    name.start(limits::STRING_LENGTH)?,
                    value.start(limits::STRING_LENGTH)?,
                ));
            }
        }
        for (name, value) in properties.iter_mut().filter(|_| !shows_secrets) {
            *value = masked_setting(name, value);
        }
        properties.sort();
        Ok(properties)
    }
}
