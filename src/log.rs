//! Where the layers below `ui` send remarks for the user.

pub trait Log: Send + Sync {
    /// Shown with `-v` only.
    fn debug(&self, text: &str);
    /// Hidden by `-q`.
    fn info(&self, text: &str);
    fn warn(&self, text: &str);
    /// Masks these in all that is printed from now on.
    fn hide(&self, secrets: Vec<String>);
}
