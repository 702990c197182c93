//! How `msgrpc console` starts and stops. Its page has tests of its own, in `console/tests`.

use crate::plant::Site;
use crate::running::Running;

#[tokio::test(flavor = "multi_thread")]
async fn it_stays_on_loopback_unless_told_otherwise() {
    let site = Site::start().await;
    site.run("console --listen 0.0.0.0:0").failure(2, &["unencrypted", "--allow-plaintext"]);
    site.run("console --listen 0.0.0.0:0 --allow-plaintext").failure(2, &["--origin"]);
    site.run("console --origin console.plant").failure(2, &["a scheme, a host"]);
}

#[cfg(unix)]
#[tokio::test(flavor = "multi_thread")]
async fn it_prints_its_address_with_a_token_of_its_own_or_from_a_file() {
    let site = Site::start().await;
    let addresses = [(); 2].map(|()| {
        let console = Running::start(&mut site.msgrpc("console --listen 127.0.0.1:0"));
        let address = console.line();
        console.signal("TERM").success();
        address.split_once("/#token=").unwrap().1.to_owned()
    });
    assert!(addresses[0].len() == 32 && addresses[0] != addresses[1]);

    let file = tempfile::NamedTempFile::new().unwrap();
    let words = format!(
        "console --listen 127.0.0.1:0 --origin HTTPS://Console.Plant:443/ --token-file {}",
        file.path().display()
    );
    std::fs::write(&file, "short\n").unwrap();
    site.run(&words).failure(2, &["at least 20"]);
    std::fs::write(&file, "\u{feff}0123456789abcdefghij\r\n").unwrap();
    assert_eq!(
        Running::start(&mut site.msgrpc(&words)).line(),
        "https://console.plant/#token=0123456789abcdefghij"
    );
}
