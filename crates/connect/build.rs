//! Generates the server for the calls that we answer. The others get gRPC's "unimplemented".

use tonic_build::manual::{Builder, Method, Service};

const CALLS: [(&str, &str, &str); 10] = [
    ("execute_plan", "ExecutePlan", "ExecutePlan"),
    ("reattach_execute", "ReattachExecute", "ExecutePlan"),
    ("analyze_plan", "AnalyzePlan", "AnalyzePlan"),
    ("config", "Config", "Config"),
    ("interrupt", "Interrupt", "Interrupt"),
    ("release_execute", "ReleaseExecute", "ReleaseExecute"),
    ("release_session", "ReleaseSession", "ReleaseSession"),
    ("fetch_error_details", "FetchErrorDetails", "FetchErrorDetails"),
    ("add_artifacts", "AddArtifacts", "AddArtifacts"),
    ("artifact_status", "ArtifactStatus", "ArtifactStatuses"),
];

fn main() {
    let mut service = Service::builder().name("SparkConnectService").package("spark.connect");
    for (name, route, response) in CALLS {
        let method = Method::builder().name(name).route_name(route).codec_path("crate::codec::Messages");
        let request = if route == "ReattachExecute" { route } else { response };
        let method = method
            .input_type(format!("crate::proto::{request}Request"))
            .output_type(format!("crate::proto::{response}Response"));
        let method = match response {
            "ExecutePlan" => method.server_streaming(),
            "AddArtifacts" => method.client_streaming(),
            _ => method,
        };
        service = service.method(method.build());
    }
    Builder::new().build_client(false).compile(&[service.build()]);
}
