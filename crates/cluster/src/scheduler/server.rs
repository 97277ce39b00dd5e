//! Ballista's scheduler, with the encodings that we give it.

use ballista_scheduler::scheduler_server::SchedulerServer;
use datafusion_proto::protobuf::{LogicalPlanNode, PhysicalPlanNode};

pub type Server = SchedulerServer<LogicalPlanNode, PhysicalPlanNode>;
