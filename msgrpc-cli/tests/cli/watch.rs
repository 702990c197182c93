//! `msgrpc watch`.

use std::process::Stdio;

use msgrpc::Value;

use crate::plant::{Server, Site, UNRULY, assert_harmless};
use crate::running::Running;

fn watch(site: &Site, options: &str) -> Running {
    let watcher = Running::start(&mut site.msgrpc(format!("watch plantServer plant.alarm {options}").trim()));
    watcher.remark("watching plant.alarm");
    watcher
}

#[tokio::test(flavor = "multi_thread")]
async fn events_are_lines_of_json_until_the_count() {
    let site = Site::start().await;
    let watcher = watch(&site, "--count 2");
    for text in ["hot", UNRULY, "one too many"] {
        site.server.events.alarm(text.to_owned(), 3);
    }
    let printed = watcher.end().success();
    let lines: Vec<_> = printed.lines().collect();
    assert_eq!(lines.len(), 2, "{printed}");
    assert!(lines[0].starts_with(r#"{"args":["hot",3],"seq":1,"epoch":""#), "{printed}");
    assert_harmless(lines[1]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_restart_is_a_new_epoch() {
    let mut site = Site::start().await;
    let watcher = watch(&site, "");
    site.server.events.alarm("before".to_owned(), 1);
    assert!(watcher.line().contains("before"));
    site.server.peer.shutdown().await;
    site.server = Server::start(|it| it.connect(site.broker.url())).await;
    let events = site.server.events.clone();
    tokio::spawn(async move {
        loop {
            events.alarm("after".to_owned(), 1);
            tokio::time::sleep(std::time::Duration::from_millis(50)).await;
        }
    });
    let notice: Value = watcher.line().parse().unwrap();
    let event = std::iter::repeat_with(|| watcher.line()).find(|line| line.contains("after")).unwrap();
    assert_eq!(notice.get("newEpoch").unwrap(), event.parse::<Value>().unwrap().get("epoch").unwrap());
}

#[tokio::test(flavor = "multi_thread")]
async fn an_unknown_event_says_where_to_look() {
    let site = Site::start().await;
    site.run("watch plantServer plant.alert")
        .failure(1, &["MethodNotFound: ", "msgrpc describe plantServer"]);
}

#[cfg(unix)]
#[tokio::test(flavor = "multi_thread")]
async fn ctrl_c_and_sigterm_end_it_well() {
    let site = Site::start().await;
    for signal in ["INT", "TERM"] {
        let watcher = watch(&site, "--name hmi");
        assert_eq!(site.run("peers").success(), "hmi\nplantServer\n");
        assert_eq!(watcher.signal(signal).success(), "");
        assert_eq!(site.run("peers").success(), "plantServer\n");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_closed_pipe_ends_it_without_a_word() {
    let site = Site::start().await;
    let mut command = site.msgrpc("watch plantServer plant.alarm");
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    drop(child.stdout.take());
    let watcher = Running::of(child);
    watcher.remark("watching");
    site.server.events.alarm("hot".to_owned(), 1);
    assert_eq!(watcher.end().failure(141, &[]), "");
}
