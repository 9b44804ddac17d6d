//! The lines that describe a scenario's cases: `target`, `option`, `case` and `expect`.

use warpsift_ir::NoteClass;

use super::{Kind, Parser};
use crate::cursor::Parsed;
use crate::sift::ast::{Choice, Expectation, Name, Row, Scenario};
use crate::sift::{Expect, Fact, Label, Written};

const MAX_OPTIONS: usize = 64;
const MAX_VALUES: usize = 256;

impl From<Name<'_>> for Written {
    fn from(name: Name) -> Self {
        Written { text: name.text.to_owned(), span: name.span() }
    }
}

impl<'a> Parser<'a> {
    /// Takes the next line if it is one of these.
    pub fn header_line(&mut self, scenario: &mut Scenario<'a>) -> Parsed<bool> {
        if self.eat("target") {
            scenario.targets.extend(self.alternatives()?);
        } else if self.eat("option") {
            let option = self.option(&scenario.options)?;
            scenario.options.push(option);
        } else if self.eat("case") {
            scenario.rows.push(self.row()?);
        } else if self.eat("expect") {
            let claims = self.claims()?;
            let otherwise = self.eat("otherwise");
            let when = if self.eat("when") { Some(self.continued_expr()?) } else { None };
            scenario.expectations.push(Expectation { claims, when, otherwise });
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    fn option(&mut self, earlier: &[Choice]) -> Parsed<Choice<'a>> {
        let name = self.name("an option's name")?;
        let taken =
            earlier.iter().map(|option| option.name.text).chain(["target", "case", "strict"]);
        if taken.into_iter().any(|taken| taken == name.text) {
            return Err(self
                .input
                .error(name.span(), format!("the name `{}` is taken", name.text)));
        }
        if earlier.len() == MAX_OPTIONS {
            let message = format!("a scenario has {MAX_OPTIONS} options at most");
            return Err(self.input.error(name.span(), message));
        }
        self.expect("=")?;
        Ok(Choice { name, values: self.alternatives()? })
    }

    fn alternatives(&mut self) -> Parsed<Vec<Name<'a>>> {
        let mut values = Vec::new();
        loop {
            if !matches!(self.peek().kind, Some(Kind::Name | Kind::Int | Kind::Text)) {
                return Err(self.expected("a word or a whole number"));
            }
            if values.len() == MAX_VALUES {
                let message = format!("a choice has {MAX_VALUES} values at most");
                return Err(self.input.error(self.peek().span(), message));
            }
            values.push(self.advance().into());
            if !self.eat("|") {
                return Ok(values);
            }
            self.skip_newlines();
        }
    }

    fn row(&mut self) -> Parsed<Row<'a>> {
        let token = self.peek();
        let title = self.text().ok_or_else(|| self.expected("a title in quotes"))?;
        if title.is_empty() || title != title.trim() || !self.titles.insert(title) {
            let message = "each case needs a title of its own, with no space at either end";
            return Err(self.input.error(token.span(), message));
        }
        if self.titles.len() > super::MAX_CASES {
            let message = format!("a scenario has {} cases at most", super::MAX_CASES);
            return Err(self.input.error(token.span(), message));
        }
        let mut row = Row { title, ..Row::default() };
        while !self.at_end_of_statement() {
            if self.eat(",") {
                self.skip_newlines();
            } else if self.eat("strict") {
                row.strict = true;
            } else if self.eat("expect") {
                row.expected = self.claims()?;
                break;
            } else {
                let name = self.name("an option, or `expect`")?;
                let on = Name { text: "true", start: name.start };
                let values = if self.eat("=") { self.alternatives()? } else { vec![on] };
                row.choices.push(Choice { name, values });
            }
        }
        Ok(row)
    }

    fn claims(&mut self) -> Parsed<Vec<Expect>> {
        let mut claims = Vec::new();
        loop {
            let mut choices = vec![self.claim()?];
            while self.eat("or") {
                choices.push(self.claim()?);
            }
            claims.push(if choices.len() == 1 {
                choices.remove(0)
            } else {
                Expect::Either(choices)
            });
            if !self.eat("and") {
                return Ok(claims);
            }
            self.skip_newlines();
        }
    }

    fn claim(&mut self) -> Parsed<Expect> {
        let is_strict = self.eat("strict");
        let word = self.joined_name("a verdict, such as `clean` or `race`")?;
        let claim = match word.text {
            "clean" => Expect::Clean,
            "refused" => Expect::Refused,
            "no" => Expect::No(self.joined_name("a kind of finding")?.into()),
            "redundant" => Expect::Redundant(self.label()?),
            "needed" => Expect::Needed(self.label()?),
            "note" => {
                self.expect("(")?;
                let class = self.note_class()?;
                self.expect(")")?;
                Expect::Note(class)
            }
            "unreached" => Expect::Unreached(self.label()?),
            "maybe" => {
                let kind = self.joined_name("a kind of finding")?;
                Expect::Maybe(Box::new(self.finding(kind)?))
            }
            _ => {
                let finding = self.finding(word)?;
                self.in_schedules(finding)?
            }
        };
        Ok(if is_strict { Expect::Strict(Box::new(claim)) } else { claim })
    }

    fn in_schedules(&mut self, finding: Expect) -> Parsed<Expect> {
        if !self.eat("in") {
            return Ok(finding);
        }
        let is_in_all = self.eat("every");
        if !is_in_all && !self.eat("some") {
            return Err(self.expected("`some schedules` or `every schedule`"));
        }
        self.expect(if is_in_all { "schedule" } else { "schedules" })?;
        Ok(Expect::InSchedules { finding: Box::new(finding), is_in_all })
    }

    /// After `NAME=`: a word, or a number.
    fn fact(&mut self) -> Parsed<(Fact, Written)> {
        let name = self.name("a name")?;
        let Some(&(_, fact)) = Fact::ALL.iter().find(|it| it.0 == name.text) else {
            let error = self.input.error(name.span(), format!("a finding has no `{}`", name.text));
            return Err(error.with_help("it has `cause`, `effect` and `reads`"));
        };
        self.expect("=")?;
        if fact != Fact::Reads {
            return Ok((fact, self.joined_name("a word")?.into()));
        }
        let start = self.peek().start;
        self.eat("-");
        if self.eat_kind(Kind::Int).or_else(|| self.eat_kind(Kind::Float)).is_none() {
            return Err(self.expected("a number"));
        }
        let span = self.span_from(start);
        Ok((fact, Written { text: self.input.text[span.clone()].to_owned(), span }))
    }

    fn finding(&mut self, kind: Name) -> Parsed<Expect> {
        let (mut hazard, mut stale, mut at, mut facts) = (None, None, Vec::new(), Vec::new());
        if self.eat("(") {
            self.separated(")", |parser| {
                if parser.ahead(1).text == "=" {
                    facts.push(parser.fact()?);
                } else if let Some(named) =
                    ["RAW", "WAR", "WAW"].into_iter().find(|h| parser.eat(h))
                {
                    hazard = Some(named);
                } else if parser.at("stale") || parser.at("fresh") {
                    stale = Some(parser.advance().text == "stale");
                } else {
                    at.push(parser.label()?);
                }
                Ok(())
            })?;
        }
        Ok(Expect::Finding { kind: kind.into(), hazard, stale, at, facts })
    }

    fn label(&mut self) -> Parsed<Label> {
        Ok(Label { name: self.name("a label")?.into(), statements: Vec::new() })
    }

    pub fn note_class(&mut self) -> Parsed<NoteClass> {
        let name = self.joined_name("a class of note")?;
        NoteClass::named(name.text).ok_or_else(|| {
            let error = self.input.error(name.span(), format!("no note is called `{}`", name.text));
            error.suggesting(name.text, NoteClass::ALL.iter().map(|class| class.name()))
        })
    }

    pub fn resolve_labels(&self, scenario: &mut Scenario) -> Parsed<()> {
        let in_rows = scenario.rows.iter_mut().flat_map(|row| &mut row.expected);
        let in_lines = scenario.expectations.iter_mut().flat_map(|line| &mut line.claims);
        for Label { name, statements } in in_rows.chain(in_lines).flat_map(Expect::labels_mut) {
            let unknown = || {
                let known = self.labels.keys().copied().chain(["RAW", "WAR", "WAW", "stale"]);
                let message = format!("no statement is labelled `{}`", name.text);
                self.input.error(name.span.clone(), message).suggesting(&name.text, known)
            };
            statements.clone_from(self.labels.get(name.text.as_str()).ok_or_else(unknown)?);
        }
        Ok(())
    }
}
