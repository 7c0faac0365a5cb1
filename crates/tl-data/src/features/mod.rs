//! Ordinary tables: a sample in each row, and a number or a category in each named column.

mod encoder;
mod encoding;
mod header;
mod labels;
mod notes;
mod numbers;
mod roles;
mod sheet;
mod text;

use std::fmt;
use std::path::Path;
use std::sync::Arc;

pub use encoder::FeatureEncoder;
pub(crate) use roles::Layout;
use roles::Roles;
use sheet::Sheet;

use crate::dataset::split_rows;
use crate::input::Input;
use crate::memory::reserved;
use crate::notes::Notes;
use crate::{Error, ErrorKind, LoadOptions, Result, Rng, table};

/// A CSV or TSV file of features, such as `age` and `income`, with a class in each row.
///
/// A [`FeatureEncoder`] turns its cells into a network's input.
///
/// ```no_run
/// use tl_data::{DType, FeatureEncoder, FeatureTable, LabelColumn, LoadOptions, Rng};
///
/// let options = LoadOptions::new().label_column(LabelColumn::Named("cultivar".into()));
/// let table = FeatureTable::open_with("wine.csv", &options)?;
/// let (train, test) = table.hold_out(0.2, &mut Rng::new(0))?;
/// let encoder = FeatureEncoder::fit(&train)?;
/// let inputs = encoder.encode(&encoder.values(&test)?)?.to_dtype(DType::F32)?;
/// assert_eq!(inputs.shape(), [test.labels().len(), encoder.width()]);
/// # Ok::<(), tl_data::Error>(())
/// ```
#[derive(Clone)]
pub struct FeatureTable {
    file: Arc<File>,
    /// Which of the file's rows these are.
    rows: Vec<usize>,
    labels: Vec<u32>,
}

/// What the parts of a table share.
struct File {
    input: Input,
    sheet: Sheet,
    roles: Roles,
    class_names: Vec<String>,
    notes: Notes,
}

impl FeatureTable {
    /// Reads a table whose labels are in a column named `label`, `target` or `class`.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::open_with(path, &LoadOptions::new())
    }

    /// Like [`open`](Self::open), with the options [`label_column`](LoadOptions::label_column),
    /// [`header`](LoadOptions::header), [`index_column`](LoadOptions::index_column),
    /// [`categorical`](LoadOptions::categorical) and [`ignore_columns`](LoadOptions::ignore_columns).
    ///
    /// A table to predict from takes [`LabelColumn::Absent`](crate::LabelColumn::Absent).
    pub fn open_with(path: impl AsRef<Path>, options: &LoadOptions) -> Result<Self> {
        let (input, mut notes) = (Input::file(path.as_ref()), Notes::default());
        let mut read = || {
            let sheet = Sheet::read(&input, options, &mut notes)?;
            let roles = Roles::of(&sheet, options)?;
            let labels = roles.label.map(|column| labels::read(&sheet, column));
            Ok((labels.transpose()?.unwrap_or_default(), sheet, roles))
        };
        let ((labels, class_names), sheet, roles) = read().map_err(|error| input.error(error))?;
        labels::note_lone_classes(&input, &sheet, &labels, &class_names, &mut notes);
        labels::note_alike_classes(&input, &class_names, &mut notes);
        let mut rows = reserved(sheet.len())?;
        rows.extend(0..sheet.len());
        let file = Arc::new(File {
            input,
            sheet,
            roles,
            class_names,
            notes,
        });
        Ok(Self { file, rows, labels })
    }

    /// Whether `path` is a table whose columns aren't pixels, so that it is for this type to read,
    /// and not for [`DataSource`](crate::DataSource).
    ///
    /// It is false for a file that can't be opened, and if `options` describe pixels. Otherwise `categorical`
    /// or `ignore_columns` makes it true for any text file.
    pub fn is_feature_table(path: impl AsRef<Path>, options: &LoadOptions) -> bool {
        table::holds_features(&Input::file(path.as_ref()), options)
    }

    /// The number of rows.
    pub fn len(&self) -> usize {
        self.rows.len()
    }

    /// Whether there are no rows.
    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// Each row's class, as its place in [`class_names`](Self::class_names), even if the labels are
    /// numbers. Each file is numbered by itself, so match two files' classes by name. It is empty for a
    /// table that was read without labels.
    pub fn labels(&self) -> &[u32] {
        &self.labels
    }

    /// The labels that occur in the file, in sorted order, which for numbers is by value.
    pub fn class_names(&self) -> &[String] {
        &self.file.class_names
    }

    /// A row's cell in the column of ids; `None` if there is no such column or row.
    pub fn id(&self, row: usize) -> Option<&str> {
        let File { sheet, roles, .. } = &*self.file;
        Some(sheet.cell(*self.rows.get(row)?, roles.id?))
    }

    /// The name of the column of ids, if there is one and it has a name.
    pub fn id_column(&self) -> Option<&str> {
        let File { sheet, roles, .. } = &*self.file;
        let name = sheet.names[roles.id?].as_str();
        (sheet.has_header && !name.is_empty()).then_some(name)
    }

    /// The line of the file on which a row starts, counting from 1; `None` past the end.
    pub fn line(&self, row: usize) -> Option<u64> {
        Some(self.file.sheet.lines[*self.rows.get(row)?])
    }

    /// What was skipped in the file, a sentence each, for showing to the user.
    pub fn notes(&self) -> &[String] {
        self.file.notes.as_slice()
    }

    /// The given rows, in that order, as a table of their own. It keeps all the classes.
    pub fn subset(&self, rows: &[usize]) -> Result<Self> {
        let len = self.len();
        if let Some(row) = rows.iter().find(|&&row| row >= len) {
            let message =
                format_args!("subset: row {row} is out of range for a table of {len} rows");
            return Err(Error::new(ErrorKind::InvalidArgument, message));
        }
        let (mut own, mut labels) = (reserved(rows.len())?, reserved(rows.len())?);
        own.extend(rows.iter().map(|&row| self.rows[row]));
        labels.extend(rows.iter().filter_map(|&row| self.labels.get(row)));
        Ok(Self {
            file: self.file.clone(),
            rows: own,
            labels,
        })
    }

    /// Sets a random `share` of the rows aside, and returns `(rest, held out)`. Each part has at
    /// least one row, and keeps the order of the rows and all the classes.
    pub fn hold_out(self, share: f64, rng: &mut Rng) -> Result<(Self, Self)> {
        let [rest, held] = split_rows(self.len(), "rows", share, rng)?;
        Ok((self.subset(&rest)?, self.subset(&held)?))
    }

    fn cells(&self, column: usize) -> impl Iterator<Item = &str> + Clone {
        let sheet = &self.file.sheet;
        self.rows.iter().map(move |&row| sheet.cell(row, column))
    }
}

impl fmt::Debug for FeatureTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FeatureTable")
            .field("len", &self.len())
            .field("columns", &self.file.sheet.names)
            .finish_non_exhaustive()
    }
}
