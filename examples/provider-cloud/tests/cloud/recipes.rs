//! The recipes for provider authors show only code that is compiled and tested.

use std::{fs, path::Path};

use anyhow::{Context, Result, ensure};

fn words(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Each block begins with a comment that names its file. A line of `// …` stands for code that is left out.
#[test]
fn each_recipe_is_an_excerpt_of_an_example() -> Result<()> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let page = fs::read_to_string(root.join("docs/provider-recipes.md"))?;
    let blocks: Vec<_> = page.split("```rust\n").skip(1).filter_map(|rest| rest.split("```").next()).collect();
    ensure!(blocks.len() >= 12, "there are only {} recipes", blocks.len());
    for block in blocks {
        let (file, code) =
            block.strip_prefix("// ").and_then(|it| it.split_once('\n')).context("a recipe names no file")?;
        let source = words(&fs::read_to_string(root.join(file))?);
        for part in code.split("// …") {
            ensure!(source.contains(&words(part)), "{file} does not have:\n{part}");
        }
    }
    Ok(())
}
