//! `SET` and `RESET`, and what follows from a change of settings.

use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use datafusion::common::ScalarValue;
use unskew_binder::Bound;
use unskew_core::settings::Settings;
use unskew_engine::BAD_SETTING;
use unskew_plan::command::Setting;
use unskew_plan::{Class, Condition, Error, Expr, ExprKind, Literal, Result, Semantics, fail};
use unskew_stores::{StoreSettings, Stores};
use unskew_tables::{Context, Manner};

use crate::session::Session;

const TIME_ZONE: &str = "spark.sql.session.timeZone";
const MICROSECONDS: i64 = 1_000_000;
const MAX_OFFSET_SECONDS: i64 = 18 * 3600;

const UNKNOWN_ZONE: Condition = Condition::new("INVALID_CONF_VALUE.TIME_ZONE", "22022", Class::IllegalArgument);
unskew_plan::conditions! {
    INVALID_INTERVAL_FORMAT.TIMEZONE_INTERVAL_OUT_OF_RANGE "22006" Parse;
}

/// Whether the user must change a setting or an option, and not the SQL or the data.
pub fn is_about_setting(error: &Error) -> bool {
    error.is(&BAD_SETTING) || error.condition().name.starts_with("INVALID_CONF_VALUE.")
}

/// Without a setting this is the machine's zone, as in Spark.
pub(crate) fn zone_of(settings: &Settings) -> Result<String> {
    unskew_values::time_zone(settings.time_zone())
}

pub(crate) fn semantics_of(settings: &Settings) -> Result<Semantics> {
    Ok(settings.semantics(&zone_of(settings)?))
}

/// Changes the settings as a statement will, for reading those after it. Its errors are reported when it runs.
pub(crate) fn foresee(statement: &unskew_plan::Statement, settings: &mut Settings) {
    let unskew_plan::Statement::Command(command) = statement else { return };
    let unskew_plan::Command::Setting(setting) = &**command else { return };
    match setting {
        Setting::Set { key, value } => drop(change(settings, key, value)),
        Setting::SetTimeZone(Some(Expr { kind: ExprKind::Literal(Literal::String(zone)), .. })) => {
            drop(change(settings, TIME_ZONE, zone))
        }
        Setting::Reset(key) => settings.reset(key.as_deref()),
        _ => {}
    }
}

/// The result is a warning.
fn change(settings: &mut Settings, key: &str, value: &str) -> Result<Option<String>> {
    if key == TIME_ZONE && unskew_values::time_zone(Some(value.trim())).is_err() {
        let shown = settings.secrets().shown(key, value);
        return fail!(UNKNOWN_ZONE, "{key}: `{shown}` is not a time zone such as UTC, Europe/Paris or +05:30");
    }
    settings.set(key, value)
}

impl Session {
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    pub fn set(&mut self, key: &str, value: &str) -> Result<()> {
        self.heed_catalog_setting(key, Some(value))?;
        if let Some(warning) = change(&mut self.settings, key, value)? {
            self.warn(warning);
        }
        self.use_stores(self.stores.settings().with(key, Some(value)));
        Ok(())
    }

    pub fn reset(&mut self, key: &str) {
        // Only a new value can be refused.
        let _ = self.heed_catalog_setting(key, None);
        self.settings.reset(Some(key));
        self.use_stores(self.stores.settings().with(key, None));
    }

    fn reset_all(&mut self) {
        self.settings.reset(None);
        self.use_stores(self.stores.settings().cleared());
    }

    /// What each client of a server starts from. It cannot send the server's credentials to an endpoint of its own.
    pub fn for_clients(mut self) -> Self {
        self.seal_catalogs();
        self.use_stores(self.stores.settings().for_client());
        self
    }

    /// Copies of this session, and queries under way, keep the stores that they have.
    fn use_stores(&mut self, settings: StoreSettings) {
        if settings != *self.stores.settings() {
            self.stores = Arc::new(Stores::new(settings));
            self.forget_files();
        }
    }

    pub fn notice_secret(&mut self, name: &str, value: &str) {
        self.settings.notice_secret(name, value);
    }

    /// For a session that others will use: no later setting uncovers what is secret now.
    pub fn seal_secrets(&mut self) {
        self.settings.seal_secrets();
    }

    pub(crate) async fn run_setting(&mut self, setting: Setting) -> Result<Option<Bound>> {
        let shown_keys = match setting {
            Setting::Set { key, value } => {
                self.set(&key, &value)?;
                vec![key]
            }
            Setting::SetTimeZone(zone) => {
                self.set(TIME_ZONE, &self.zone_name(zone).await?)?;
                vec![TIME_ZONE.to_owned()]
            }
            Setting::Show(Some(key)) => {
                self.refuse_mistyped_secret(&key)?;
                vec![key]
            }
            Setting::Show(None) => self.settings.changed().into_keys().collect(),
            Setting::ShowAll => return self.known_settings().map(Some),
            Setting::Reset(key) => {
                match key {
                    Some(key) => self.reset(&key),
                    None => self.reset_all(),
                }
                return Ok(None);
            }
        };
        Self::text_rows(&["key", "value"], shown_keys.iter().map(|key| self.setting_row(key)).collect()).map(Some)
    }

    /// Spark's columns for a key's meaning and its first release are left empty.
    fn known_settings(&self) -> Result<Bound> {
        let row = |key: &str| [self.setting_row(key), vec![String::new(); 2]].concat();
        Self::text_rows(&["key", "value", "meaning", "Since version"], Settings::known().map(row).collect())
    }

    async fn zone_name(&self, zone: Option<Expr>) -> Result<String> {
        let Some(zone) = zone else { return unskew_values::time_zone(None) };
        match self.bind_value(&zone).await?.evaluate()? {
            ScalarValue::Utf8View(Some(name)) => Ok(name),
            ScalarValue::DurationMicrosecond(Some(offset)) if let Some(name) = offset_name(offset) => Ok(name),
            _ => fail!(TIMEZONE_INTERVAL_OUT_OF_RANGE, "a zone's offset is whole seconds, and at most 18 hours"),
        }
    }

    /// Without its `=`, `SET my.password x` asks for a key that spells the secret.
    fn refuse_mistyped_secret(&self, key: &str) -> Result<()> {
        let ends_name = |letter: char| !letter.is_alphanumeric() && !"._-".contains(letter);
        match key.trim_start_matches("hivevar:").split_once(ends_name) {
            Some((name, _)) if self.settings.get(key).is_none() && self.settings.secrets().is_secret(name, "") => {
                fail!(BAD_SETTING, "SET needs an equals sign after {name}")
            }
            _ => Ok(()),
        }
    }

    fn setting_row(&self, key: &str) -> Vec<String> {
        let machine_zone = zone_of(&self.settings).ok().filter(|_| key == TIME_ZONE);
        let value = self.settings.get(key).or(machine_zone.as_deref()).unwrap_or("<undefined>");
        let secrets = self.settings.secrets();
        let shown_key = if key.contains("://") { secrets.scrub(key) } else { key.to_owned() };
        vec![shown_key, secrets.shown(key, value).to_owned()]
    }
}

/// As Java spells an offset from UTC.
fn offset_name(microseconds: i64) -> Option<String> {
    let seconds = (microseconds / MICROSECONDS).abs();
    if microseconds % MICROSECONDS != 0 || seconds > MAX_OFFSET_SECONDS {
        return None;
    }
    let sign = if microseconds < 0 { '-' } else { '+' };
    let hours_and_minutes = format!("{sign}{:02}:{:02}", seconds / 3600, seconds / 60 % 60);
    Some(match seconds {
        0 => "Z".to_owned(),
        _ if seconds % 60 == 0 => hours_and_minutes,
        _ => format!("{hours_and_minutes}:{:02}", seconds % 60),
    })
}

impl Session {
    /// What a query that starts now is parsed and bound with.
    pub fn semantics(&self) -> Result<Semantics> {
        let now = self.stopped_clock.unwrap_or_else(SystemTime::now);
        let query_start = now.duration_since(UNIX_EPOCH).map_or(0, |time| time.as_micros() as i64);
        Ok(Semantics { query_start, database: self.catalog.database(), ..semantics_of(&self.settings)? })
    }

    pub(crate) fn context(&self, manner: Manner) -> Result<Context> {
        let zone = zone_of(&self.settings)?;
        Ok(Context { stores: self.stores(), settings: self.settings.clone(), zone, manner })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_offset_shows_its_seconds_only_if_it_has_any() {
        let name = |seconds: i64| offset_name(seconds * MICROSECONDS);
        assert_eq!(name(-5 * 3600 - 1800).unwrap(), "-05:30");
        assert_eq!(name(3601).unwrap(), "+01:00:01");
        assert_eq!(name(MAX_OFFSET_SECONDS + 1), None);
        assert_eq!(offset_name(1), None);
    }
}
