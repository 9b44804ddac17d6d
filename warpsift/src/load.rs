//! Turns any input into cases.

use std::path::Path;
use std::sync::Arc;

use warpsift_ir::{InputError, Job, Target};
use warpsift_models::targets;
use warpsift_readers::Input;
use warpsift_readers::launch::{LaunchFile, load_target};

use crate::{Case, Heading, Outcome};

/// How to read inputs. The default takes each as it is written.
#[derive(Clone, Debug, Default)]
pub struct Loader {
    /// Names or target files. Each case runs on each, instead of on its own target.
    pub targets: Vec<String>,
    /// Keys and values: a field of the target, `passes.NAME`, or a scenario's option.
    pub settings: Vec<(String, String)>,
}

/// A case that is counted but may not have been read yet, so that a shard reads only its own and a
/// long list of launch files holds few buffers at once.
pub struct Pending {
    pub heading: Heading,
    load: Box<dyn FnOnce(Heading) -> Result<Case, InputError> + Send>,
}

impl Pending {
    fn new(
        heading: Heading,
        load: impl FnOnce(Heading) -> Result<Case, InputError> + Send + 'static,
    ) -> Self {
        Pending { heading, load: Box::new(load) }
    }

    /// Reads the case, or says why it cannot be checked.
    pub fn load(self) -> Result<Case, Box<Outcome>> {
        (self.load)(self.heading.clone())
            .map_err(|error| Box::new(Outcome { heading: self.heading, result: Err(error) }))
    }
}

impl Loader {
    pub fn load(&self, file: &str) -> Result<Vec<Case>, InputError> {
        self.list(file).into_iter().map(|pending| (pending.load)(pending.heading)).collect()
    }

    pub fn list(&self, file: &str) -> Vec<Pending> {
        let loader = self.clone();
        vec![Pending::new(Heading::of_file(file), move |heading| {
            let job = loader.launch_job(&Input::open(Path::new(&heading.file))?)?;
            Ok(Case::new(heading, job))
        })]
    }

    fn launch_job(&self, input: &Input) -> Result<Job, InputError> {
        let file = LaunchFile::parse(input)?;
        let code = file.code()?;
        let mut target: Target = match self.targets.first() {
            Some(name) => load_target(name, Path::new(""))?,
            None => file.target(&code)?,
        };
        for (key, value) in &self.settings {
            targets::set(&mut target, key, value)?;
        }
        file.job(file.program(&code, &target)?, Arc::new(target))
    }
}
