//! One way in which the run may have been set up: a command with its configurations, and the settings that follow.

use super::Used;
use super::code::Code;
use super::commands::{Commands, Source};
use super::compose::Composer;
use super::files::{Files, folder, names_configuration};
use super::hydra;
use super::options::Options;
use crate::config::extract::{self, Entry};
use crate::config::layout::is_apart;
use crate::config::{File, Map, Node, Value};
use crate::libraries::LIBRARIES;
use crate::place::file_name;
use crate::script::{Launch, Program, Word};
use crate::settings::{Origin, Setting, TOOL};
use crate::site::Site;

/// Where nothing names the configuration, a project with more than this is not searched.
const MAX_LOOSE: usize = 64;
/// Hydra's own flags, which choose the primary configuration.
const HYDRA_PATH: [&str; 4] = ["config-path", "cp", "config-dir", "cd"];
const HYDRA_NAME: [&str; 2] = ["config-name", "cn"];

pub struct Context<'c, 'a> {
    pub files: &'c Files<'a>,
    pub code: Code,
    pub commands: &'c Commands,
}

pub struct Candidate {
    /// The command's place or the configuration's path; empty if there can be no other.
    pub name: String,
    /// For each key one value, or several that stand equally high.
    pub settings: Vec<Vec<Setting>>,
    pub used: Used,
}

/// The trees of one candidate as they are gathered. Of two, the earlier counts first.
struct Gathering<'c, 'a> {
    composer: Composer<'c, 'a>,
    options: Options,
    /// The job's own configuration, over which its options are laid.
    main: Option<Node>,
    others: Vec<Node>,
    /// The command names a configuration, whether or not that was found.
    names_one: bool,
}

impl<'a> Context<'_, 'a> {
    pub fn candidates(&self) -> Vec<Candidate> {
        let launches = &self.commands.launches;
        let all = || Vec::from_iter(launches.iter().flat_map(|launch| self.variants(Some(launch))));
        let found = if launches.len() > 1 { self.files.quietly(all) } else { all() };
        if found.is_empty() { self.variants(None) } else { found }
    }

    /// A launch's one candidate or, if nothing says which configuration it loads, one for each that it might.
    fn variants(&self, launch: Option<&Launch>) -> Vec<Candidate> {
        let options = launch.map(|launch| Options::read(&launch.arguments, &self.code.aliases));
        let is_open = match &options {
            Some(options) => {
                options.files.iter().any(|name| !name.is_known() && !names_configuration(&name.text))
            }
            None => {
                self.code.hydra.is_empty()
                    && self
                        .code
                        .configs
                        .iter()
                        .all(|it| self.files.find(&it.path, &[folder(&it.by)]).is_none())
            }
        };
        let loose = if is_open
            && self.commands.source != Source::Many
            && self.named().all(|file| file.tree().is_ok_and(is_apart))
        {
            self.loose()
        } else {
            Vec::new()
        };
        match loose[..] {
            [] => Vec::from_iter(self.candidate(launch, None)),
            _ => loose.into_iter().filter_map(|file| self.candidate(launch, Some(file))).collect(),
        }
    }

    fn named(&self) -> impl Iterator<Item = &'a File> {
        self.files.configs.iter().copied().filter(|file| !file.is_record())
    }

    /// The project's configurations that the code could load, and that no other one builds on.
    fn loose(&self) -> Vec<&'a File> {
        let all: Vec<_> = self.files.found(&self.code.loads).take(MAX_LOOSE + 1).collect();
        let has_batch = |file: &&'a File| {
            let tree =
                Composer::new(self.files, "").load(file, &mut Vec::new()).filter(|tree| !is_apart(tree));
            tree.is_some_and(|tree| {
                extract::entries(&tree, Origin::Presumed, &[])
                    .iter()
                    .any(|it| it.setting.key.contains("batch"))
            })
        };
        let few = all.iter().copied().filter(|file| all.len() <= MAX_LOOSE && !file.is_record());
        self.files.quietly(|| self.roots(few.filter(has_batch).collect()))
    }

    fn roots(&self, mut files: Vec<&'a File>) -> Vec<&'a File> {
        let drawn_on = |file: &&'a File| {
            let mut composer = Composer::new(self.files, "");
            composer.load(file, &mut Vec::new()).map(|tree| composer.finish(&tree));
            composer.used.into_iter().filter(|used| used.path != file.path).collect::<Vec<_>>()
        };
        let inner: Vec<&File> = self.files.quietly(|| files.iter().flat_map(drawn_on).collect());
        let all = files.clone();
        files.retain(|file| inner.iter().all(|inner| inner.path != file.path));
        // Files that inherit in a circle have no root.
        if files.is_empty() { all.into_iter().take(1).collect() } else { files }
    }

    /// `None` if the launch is one of the project's, and uses another configuration than the user named.
    fn candidate(&self, launch: Option<&Launch>, assumed: Option<&'a File>) -> Option<Candidate> {
        let script =
            launch.and_then(|launch| launch.scripts.last()).map_or("", |script| folder(&script.name));
        let home = launch.map(|launch| format!("{script}/{}", launch.folder)).unwrap_or_default();
        let options =
            launch.map(|launch| Options::read(&launch.arguments, &self.code.aliases)).unwrap_or_default();
        let mut gathering = Gathering {
            composer: Composer::new(self.files, &home),
            options,
            main: None,
            others: Vec::new(),
            names_one: false,
        };
        for name in std::mem::take(&mut gathering.options.files) {
            let Some(site) = name.site() else { continue };
            // torchtune and its like leave the extension out.
            let find = |ending: &str| self.files.find(&format!("{}{ending}", name.text), &[&home]);
            let file = find("").or_else(|| find(".yaml"));
            gathering.names_one |= file.is_none_or(|file| !file.tree().is_ok_and(is_apart));
            match file {
                Some(file) => gathering.add(file, site.is_guess),
                None if assumed.is_none()
                    && names_configuration(&name.text)
                    && self.named().next().is_none() =>
                {
                    gathering.composer.missing(&site.place().to_string(), &name.text)
                }
                None => {}
            }
        }
        assumed.into_iter().for_each(|file| gathering.add(file, true));
        // Each of many commands has its own options, so what the code falls back on says nothing.
        let falls_back = self.commands.source != Source::Many;
        if falls_back {
            self.add_hydra(launch, &mut gathering);
        }
        self.add_named(launch, &mut gathering)?;
        if falls_back {
            self.add_those_in_code(launch, &mut gathering);
        }

        let tools = Vec::from_iter(launch.and_then(|launch| match launch.program {
            Program::Library(name) => Some(name),
            Program::Python(_) => None,
        }));
        let is_complete = (gathering.main.is_some() || !gathering.names_one)
            && launch.is_some_and(|launch| launch.arguments.iter().all(Word::is_known));
        let trees = gathering.finish(launch);
        let layered = trees.iter().enumerate().flat_map(|(position, (layer, tree))| {
            let entries =
                extract::entries(tree, Origin::Configured, if position == 0 { &tools } else { &[] });
            entries.into_iter().map(|entry| Entry { layer: *layer, ..entry })
        });
        let mut settings = extract::choose(layered.collect());
        for setting in launch.into_iter().flat_map(asked_for) {
            settings.retain(|values| values[0].slot() != setting.slot());
            settings.push(vec![setting]);
        }
        let place = launch.map(|launch| launch.place().to_string());
        Some(Candidate {
            name: assumed.map(|file| file.path.to_string()).or(place).unwrap_or_default(),
            settings,
            used: Used {
                launch: launch.cloned(),
                tree: trees.into_iter().next().map(|(_, tree)| tree),
                is_complete,
                guess: None,
            },
        })
    }

    fn add_hydra(&self, launch: Option<&Launch>, gathering: &mut Gathering<'_, 'a>) {
        // Without a traceback, only the command says which code ran.
        let mut started = Code::default();
        if self.code.hydra.is_empty()
            && let Some(Program::Python(path)) = launch.map(|launch| &launch.program)
            && let Some(text) = self
                .files
                .find(&format!("{}.py", path.trim_end_matches(".py")), &[])
                .and_then(|it| it.text().ok())
        {
            started.read(&text.name, &text.content);
        }
        let Some([file, path, name]) = self.code.hydra.first().or(started.hydra.first()) else { return };
        let options = &gathering.options;
        let path = options.get(&HYDRA_PATH).unwrap_or(path);
        let name = options.get(&HYDRA_NAME).unwrap_or(name);
        let name = format!("{path}/{}.yaml", name.trim_end_matches(".yaml"));
        let Some(primary) = self.files.find(name.trim_start_matches('/'), &[folder(file)]) else { return };
        if gathering.main.is_none()
            && (launch.is_some()
                || self
                    .named()
                    .all(|named| !named.tree().is_ok_and(hydra::has_defaults) || named.path == primary.path))
        {
            gathering
                .options
                .set
                .retain(|it| !HYDRA_PATH.iter().chain(&HYDRA_NAME).any(|own| *own == it.name));
            gathering.main = hydra::compose(&mut gathering.composer, primary, &mut gathering.options.set);
            let is_vouched = launch.is_some() || self.named().any(|named| named.path == primary.path);
            gathering.main.iter_mut().filter(|_| !is_vouched).for_each(Node::presume);
            gathering.names_one = true;
        }
    }

    fn add_named(&self, launch: Option<&Launch>, gathering: &mut Gathering<'_, 'a>) -> Option<()> {
        let is_settled = launch.is_some() && gathering.main.is_some();
        let unused: Vec<_> = self.named().filter(|file| !gathering.composer.has_used(file)).collect();
        let roots = self.roots(unused);
        let is_alone = gathering.main.is_none()
            && roots.iter().filter(|file| !file.tree().is_ok_and(is_apart)).count() == 1;
        for file in roots {
            let is_own = file.tree().is_ok_and(|tree| !is_apart(tree));
            let is_included =
                || {
                    gathering.options.set.iter().any(|it| {
                        it.value.text().is_some_and(|path| file_name(path) == file_name(&file.path))
                    })
                };
            match launch {
                Some(launch) if is_own && is_settled && !is_included() => {
                    (self.commands.source == Source::Given).then_some(())?;
                    self.files.note(format!(
                        "{} was left out: the command at {} uses another configuration.",
                        file.path,
                        launch.place()
                    ));
                }
                _ if is_alone => gathering.add(file, false),
                _ => gathering.add_beside(file, false),
            }
        }
        Some(())
    }

    fn add_those_in_code(&self, launch: Option<&Launch>, gathering: &mut Gathering<'_, 'a>) {
        let is_replaced = gathering.names_one || gathering.main.is_some();
        let is_guess = launch.is_none() && self.code.takes_arguments;
        let used = self.code.configs.iter().filter(|named| !(named.is_default && is_replaced));
        let mut files: Vec<_> =
            used.filter_map(|named| self.files.find(&named.path, &[folder(&named.by)])).collect();
        files.retain(|file| !file.is_record() && !gathering.composer.has_used(file));
        files.dedup_by_key(|file| file.path.clone());
        match files[..] {
            // What the program always opens is what its own configuration and its options are laid over.
            [file] if !file.tree().is_ok_and(is_apart) => {
                let own = gathering.main.take();
                gathering.add(file, is_guess || gathering.names_one && own.is_none());
                own.into_iter().for_each(|own| gathering.lay_over(own));
            }
            _ => files.into_iter().for_each(|file| gathering.add_beside(file, is_guess || is_replaced)),
        }
        let models = self
            .code
            .models
            .iter()
            .filter_map(|named| gathering.composer.model_in(&named.path, &[folder(&named.by)]));
        let models: Vec<_> = models.collect();
        gathering.composer.models.extend(models);
    }
}

impl<'a> Gathering<'_, 'a> {
    fn load(&mut self, file: &'a File, is_guess: bool) -> Option<Node> {
        let mut tree = self.composer.load(file, &mut self.options.set)?;
        is_guess.then(|| tree.presume());
        Some(tree)
    }

    fn add(&mut self, file: &'a File, is_guess: bool) {
        match self.load(file, is_guess) {
            Some(tree) if !is_apart(&tree) => self.lay_over(tree),
            tree => self.others.extend(tree),
        }
    }

    fn add_beside(&mut self, file: &'a File, is_guess: bool) {
        let tree = self.load(file, is_guess);
        self.others.extend(tree);
    }

    fn lay_over(&mut self, tree: Node) {
        match &mut self.main {
            Some(main) => main.merge(tree),
            None => self.main = Some(tree),
        }
    }

    /// The trees with their layers: the main one, other configurations, those of libraries, and the environment.
    fn finish(mut self, launch: Option<&Launch>) -> Vec<(usize, Node)> {
        std::mem::take(&mut self.options.set).iter().for_each(|option| self.lay_over(option.tree()));
        let mut environment = None;
        if let Some(launch) = launch {
            let launcher = Options::read(launch.launcher.get(1..).unwrap_or_default(), &[]);
            let files = launcher.files.iter().filter_map(|name| self.composer.files.find(&name.text, &[]));
            files.collect::<Vec<_>>().into_iter().for_each(|file| self.add_beside(file, false));
            self.others.extend(launcher.set.iter().map(|option| option.tree()));
            let variables = launch.environment.iter().filter_map(|(name, word)| {
                let value =
                    if word.is_known() { Value::Scalar(word.text.as_str().into()) } else { Value::Unknown };
                Some((name.as_str().into(), Node::new(value, word.site()?)))
            });
            environment = Some(Node::of_map(Map::from_iter(variables), launch.site.clone()));
        }
        let others = self.others.into_iter().map(|tree| (if is_apart(&tree) { 2 } else { 1 }, tree));
        let mut trees: Vec<_> = self
            .main
            .map(|main| (0, main))
            .into_iter()
            .chain(others)
            .map(|(layer, tree)| (layer, self.composer.finish(&tree)))
            .collect();
        let models = std::mem::take(&mut self.composer.models);
        trees.extend(models.into_iter().take(4).filter_map(|file| Some((3, file.tree().ok()?.clone()))));
        trees.extend(environment.map(|tree| (4, tree)));
        trees
    }
}

/// What a command shows besides its options: its resources, its launcher and its library.
fn asked_for(launch: &Launch) -> Vec<Setting> {
    let mut settings = launch.resources();
    let stated = |key, value: &str, site: Option<Site>| {
        Some(Setting::new(key, value, Origin::Configured, site?.cite()))
    };
    if let Some(launcher) = launch.launcher.first() {
        settings.extend(stated(TOOL, file_name(&launcher.text), launcher.site()));
    }
    if let Some(ids) = launch.included_gpus() {
        settings.extend(stated("gpu_ids", &ids.text, ids.site()));
    }
    if let Program::Library(name) = launch.program {
        settings.extend(stated(TOOL, name, Some(launch.site.clone())));
        let served = launch
            .arguments
            .get(1)
            .filter(|it| LIBRARIES[name].serves && it.is_known() && !it.text.starts_with('-'));
        settings.extend(served.and_then(|model| stated("model", &model.text, model.site())));
    }
    settings
}
