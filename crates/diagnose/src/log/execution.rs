//! A query that is still running, with every version of its plan.

use super::events::{self, Properties, measure};
use super::lineage::Aliases;
use super::operators::Totals;
use super::plan::Node;
use super::query::{self, Outline, Query};
use super::usage::QueryUsage;

const MAX_DESCRIPTION_CHARACTERS: usize = 2000;

#[derive(Default)]
pub struct Execution {
    description: String,
    line: Option<String>,
    target: Option<String>,
    pub settings: Properties,
    pub plans: Vec<Node>,
    pub aliases: Aliases,
    pub totals: Totals,
    /// Their positions in the application.
    pub stages: Vec<usize>,
}

impl Execution {
    /// A command such as `saveAsTable` runs its query as an execution of its own, within the `root` one.
    pub fn within(root: Option<&Execution>) -> Self {
        Self {
            line: root.and_then(|root| root.line.clone()),
            target: root.and_then(|root| root.target.clone()),
            ..Self::default()
        }
    }

    pub fn hear(&mut self, event: events::Sql) -> serde_json::Result<()> {
        if let Some(description) = &event.description {
            self.description = description.chars().take(MAX_DESCRIPTION_CHARACTERS).collect();
            let in_stack = || query::first_own_frame(event.stack.as_ref()?);
            self.line = query::call_site(description).or_else(in_stack).or(self.line.take());
        }
        self.settings.extend(event.settings.into_iter().flatten());
        for (id, value) in event.updates {
            self.totals.of_driver.entry(id).or_default().push(measure(value));
        }
        // Only the long form of the plan has an aggregate's aliases, and those past a list's 25th item.
        if let Some(explained) = event.explained.filter(|_| self.plans.is_empty()) {
            self.aliases.learn(&serde_json::from_str::<String>(explained.get())?);
        }
        if let Some(json) = event.plan {
            let plan = Node::parse(json, 0)?;
            self.target = query::target(&plan).or(self.target.take());
            self.plans.push(plan);
        }
        Ok(())
    }

    pub fn usage(&self, id: u64) -> Option<QueryUsage> {
        Some(QueryUsage::of(id, self.line.clone(), self.plans.first()?))
    }

    /// `None` if it had no plan.
    pub fn end(&mut self, id: u64) -> Option<Query> {
        let first = self.plans.first()?;
        let last = self.plans.last()?;
        for node in first.all().into_iter().chain(last.all()).filter(|node| node.is("Project")) {
            self.aliases.learn(node.printed());
        }
        Some(Query {
            id,
            description: std::mem::take(&mut self.description),
            line: self.line.take(),
            target: self.target.take(),
            plan: query::render(last),
            outline: Outline::of(first),
        })
    }
}
