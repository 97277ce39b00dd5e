//! Runs a query over the tables in a folder, and names the hot keys that it met.
//!
//! `cargo run --example hot_keys -- DIR 'SELECT ...'`

use futures::TryStreamExt;

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, folder, sql] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: hot_keys DIR SQL".into());
    };
    let mut session = unskew::Session::builder().build()?;
    session.add_folder(folder).await?;
    let query = session.sql(sql).await?;
    let rows = query.rows().try_fold(0, |rows, batch| async move { Ok(rows + batch.num_rows()) }).await?;
    println!("{rows} rows");
    for stage in query.profile().stages {
        for key in &stage.hot_keys {
            println!("stage {} ({}): {} has {} rows", stage.id, stage.name, key.key, key.rows);
        }
    }
    Ok(())
}
