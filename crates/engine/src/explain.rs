//! The executed plan and its stages, as text.

use std::fmt::Write;

use comfy_table::{CellAlignment, Table, presets};
use datafusion::physical_plan::displayable;
use unskew_core::profile::{Profile, Stage, Task};
use unskew_core::units;

use crate::Plan;

const MAX_LABEL: usize = 160;

/// One node of the plan as it ran.
#[derive(Clone, Debug, Default)]
pub struct Outline {
    pub label: String,
    pub inputs: Vec<Outline>,
    /// The stage of this query whose output the node is.
    pub stage: Option<u32>,
}

impl Outline {
    pub fn new(label: impl Into<String>, inputs: Vec<Outline>) -> Self {
        Self { label: label.into(), inputs, stage: None }
    }

    /// The stages whose output is read directly.
    pub fn stages_read(&self) -> Vec<u32> {
        self.stage.map_or_else(|| self.inputs.iter().flat_map(Outline::stages_read).collect(), |stage| vec![stage])
    }

    pub fn render(&self) -> String {
        "AdaptivePlan isFinalPlan=true\n".to_owned() + &self.tree()
    }

    pub fn tree(&self) -> String {
        let mut text = String::new();
        self.write(&mut text, "", true);
        text
    }

    fn write(&self, text: &mut String, indent: &str, is_last: bool) {
        let _ = writeln!(text, "{indent}{}- {}", if is_last { '+' } else { ':' }, one_line(&self.label));
        let indent = format!("{indent}{}  ", if is_last { ' ' } else { ':' });
        for (index, input) in self.inputs.iter().enumerate() {
            input.write(text, &indent, index + 1 == self.inputs.len());
        }
    }
}

/// A literal's line break must not start what looks like another operator.
fn one_line(label: &str) -> String {
    label.replace('\n', "\\n").replace('\r', "\\r")
}

/// A plan's operators without their arguments.
pub fn bare_outline(plan: &Plan) -> Outline {
    Outline::new(plan.name(), plan.children().into_iter().map(bare_outline).collect())
}

/// DataFusion's description of an operator, cut to a readable length.
pub fn label(plan: &Plan) -> String {
    shorten(displayable(plan.as_ref()).one_line().to_string().trim_end().replacen("Exec", "", 1))
}

pub fn shorten(text: String) -> String {
    text.char_indices().nth(MAX_LABEL).map_or(text.clone(), |(end, _)| format!("{}...", &text[..end]))
}

/// The spread of each stage's tasks, then its hot keys and decisions.
pub fn stage_table(profile: &Profile) -> String {
    let mut table = Table::new();
    table.load_preset(presets::NOTHING);
    table.set_header(["stage", "", "tasks", "ms min", "median", "max", "input rows min", "median", "max", "spilled"]);
    for stage in &profile.stages {
        let mut row = vec![stage.id.to_string(), stage.name.clone(), stage.tasks.len().to_string()];
        row.extend(stage.spread(|task| task.duration_ms).map(|ms| format!("{ms:.1}")));
        row.extend(stage.spread(|task| task.input_rows as f64).map(|rows| units::count(rows as u64)));
        row.push(units::bytes(stage.tasks.iter().map(|task: &Task| task.spill_bytes).sum()));
        table.add_row(row);
    }
    table.column_iter_mut().skip(2).for_each(|column| column.set_cell_alignment(CellAlignment::Right));
    profile.stages.iter().fold(table.trim_fmt() + "\n", |text, stage| text + &findings(stage))
}

fn findings(stage: &Stage) -> String {
    let mut text = String::new();
    for key in &stage.hot_keys {
        let about = if key.exact { "" } else { "about " };
        let _ = writeln!(text, "  hot key {}: {about}{} rows", shorten(key.key.to_string()), units::count(key.rows));
    }
    for decision in &stage.decisions {
        let _ = writeln!(
            text,
            "  {} {}: {}",
            decision.rule,
            if decision.applied { "applied" } else { "declined" },
            decision.reason
        );
    }
    if text.is_empty() { text } else { format!("\nStage {}\n{text}", stage.id) }
}
