//! Asks a session about the parts of one job, and notes its refusals.

use std::collections::{BTreeMap, HashSet};

use unskew_core::settings::Settings;
use unskew_session::Session;
use unskew_stores::Location;
use unskew_tables::Format;

use crate::report::{Kind, Place, Report};
use crate::ways_round;

pub struct Judge<'a> {
    /// A copy, which takes on the job's settings and temporary views.
    pub session: Session,
    pub report: &'a mut Report,
    /// The functions that the job defines, in lower case.
    pub own_functions: HashSet<String>,
    /// The tables and views that the job makes or changes in a way that only a run would show, by their last names.
    pub unknown_tables: HashSet<String>,
    /// Where each catalog's settings begin, or `None` if one of them is computed. They are judged together, at the end.
    catalogs: BTreeMap<String, Option<Place>>,
}

impl<'a> Judge<'a> {
    pub fn new(session: &Session, file: &str, report: &'a mut Report) -> Self {
        report.files.push(file.to_owned());
        Self {
            session: session.clone(),
            report,
            own_functions: HashSet::new(),
            unknown_tables: HashSet::new(),
            catalogs: BTreeMap::new(),
        }
    }

    pub fn has_function(&self, name: &str) -> bool {
        self.session.registry().get(name).is_some()
    }

    pub fn function(&mut self, place: &Place, name: &str) {
        if !self.own_functions.contains(&name.to_lowercase())
            && let Err(error) = self.session.registry().find(name)
        {
            self.report.block(place, Kind::Function, error.message(), ways_round::of_function(name));
        }
    }

    pub fn format(&mut self, place: &Place, name: &str) {
        if let Err(error) = Format::of_provider(name) {
            self.report.block(place, Kind::Format, error.message(), ways_round::of_format(name));
        }
    }

    /// Only whether it names a store that we have. Nothing is opened.
    pub fn path(&mut self, place: &Place, path: &str) {
        if path.contains(":/")
            && let Err(error) = Location::parse(path)
        {
            self.report.block(place, Kind::Format, error.message(), ways_round::STORE);
        }
    }

    pub fn setting(&mut self, place: &Place, key: &str, value: &str) {
        if let Some(name) = catalog_of(key) {
            self.catalogs.entry(name.to_owned()).or_insert_with(|| Some(place.clone()));
        }
        if let Err(error) = self.session.set(key, value) {
            self.report.block(place, Kind::Setting, error.message(), ways_round::SETTING);
        }
    }

    pub fn computed_setting(&mut self, place: &Place, key: &str) {
        if let Some(name) = catalog_of(key) {
            self.catalogs.insert(name.to_owned(), None);
        }
        if key.starts_with("spark.sql.") && (catalog_of(key).is_some() || !Settings::knows(key)) {
            self.report.doubt(place, format!("the value of {key}, which is computed"));
        }
    }

    fn judge_catalogs(&mut self) {
        for (name, place) in &self.catalogs {
            if let (Some(place), Err(error)) = (place, self.session.check_catalog(name)) {
                match ways_round::is_refusal(&error) {
                    true => self.report.block(place, Kind::Setting, error.message(), ways_round::CATALOG),
                    false => self.report.doubt(place, format!("the catalog {name}, since {}", error.message())),
                }
            }
        }
    }
}

fn catalog_of(key: &str) -> Option<&str> {
    key.strip_prefix("spark.sql.catalog.")?.split('.').next()
}

impl Drop for Judge<'_> {
    fn drop(&mut self) {
        self.judge_catalogs();
        // Only this session knows the secrets that the job has set.
        self.report.scrub(|message| self.session.settings().secrets().scrub(message));
    }
}
