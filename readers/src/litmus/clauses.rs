//! The clauses that end a test: `locations`, `filter`, and the condition.

use warpsift_models::litmus::{Condition, Observable, Operator, Proposition, Quantifier, Test};

use super::lexer::Kind;
use super::reader::{COMPARISONS, Reader, look_up};
use crate::cursor::{Parsed, Token};

impl<'a> Reader<'a> {
    pub fn at_clauses(&self) -> bool {
        let openers = ["locations", "filter", "exists", "forall", "~", "not"];
        self.cursor.at_end() || openers.iter().any(|opener| self.cursor.at(opener))
    }

    pub fn clauses(&mut self) -> Parsed<()> {
        if self.cursor.eat("locations") {
            self.cursor.expect("[")?;
            while !self.cursor.eat("]") {
                let observable = self.observable()?;
                self.test.listed.push(observable);
                self.cursor.eat(";");
            }
        }
        if self.cursor.eat("filter") {
            self.test.filter = Some(self.disjunction()?);
            self.cursor.eat(";");
        }
        if !self.cursor.at_end() {
            self.test.condition = Some(self.condition()?);
            self.cursor.eat(";");
        }
        if self.cursor.at_end() { Ok(()) } else { Err(self.cursor.expected("the end of the test")) }
    }

    fn condition(&mut self) -> Parsed<Condition> {
        let start = self.cursor.peek().start;
        let quantifier = if self.eat_negation() {
            self.cursor.expect("exists").map(|_| Quantifier::NotExists)?
        } else if self.cursor.eat("exists") {
            Quantifier::Exists
        } else if self.cursor.eat("forall") {
            Quantifier::Forall
        } else {
            return Err(self.cursor.expected("`exists`, `~exists` or `forall`"));
        };
        let proposition = self.disjunction()?;
        let words: Vec<_> =
            self.test.text[self.cursor.span_from(start)].split_whitespace().collect();
        Ok(Condition { quantifier, proposition, text: words.join(" ") })
    }

    fn eat_negation(&mut self) -> bool {
        self.cursor.eat("~") || self.cursor.eat("not")
    }

    fn disjunction(&mut self) -> Parsed<Proposition> {
        let conjunction = |it: &mut Self| it.separated("/\\", Self::simple).map(Proposition::All);
        self.separated("\\/", conjunction).map(Proposition::Any)
    }

    fn separated(
        &mut self,
        separator: &str,
        part: impl Fn(&mut Self) -> Parsed<Proposition>,
    ) -> Parsed<Vec<Proposition>> {
        let mut parts = vec![part(self)?];
        while self.cursor.eat(separator) {
            parts.push(part(self)?);
        }
        Ok(parts)
    }

    fn simple(&mut self) -> Parsed<Proposition> {
        self.cursor.enter()?;
        let proposition = if self.eat_negation() {
            Proposition::Not(Box::new(self.simple()?))
        } else if self.cursor.eat("(") {
            let inner = self.disjunction()?;
            self.cursor.expect(")")?;
            inner
        } else if self.cursor.eat("true") {
            Proposition::All(Vec::new())
        } else if self.cursor.eat("false") {
            Proposition::Any(Vec::new())
        } else {
            self.comparison()?
        };
        self.cursor.leave();
        Ok(proposition)
    }

    fn comparison(&mut self) -> Parsed<Proposition> {
        let left = self.observable()?;
        let sign = self.cursor.peek().text;
        let operator = look_up(&COMPARISONS, sign).or((sign == "=").then_some(Operator::Equal));
        let operator = operator.ok_or_else(|| self.cursor.expected("a comparison such as `==`"))?;
        self.cursor.advance();
        Ok(Proposition::Compare(operator, left, self.observable()?))
    }

    fn observable(&mut self) -> Parsed<Observable> {
        if self.at_thread_prefix() {
            return self.final_register();
        }
        if self.at_integer() {
            return self.integer().map(Observable::Constant);
        }
        let bracketed = self.cursor.eat("[");
        let name = self.word("a register such as `P0:r0`, a location or an integer")?;
        if !self.addresses.contains_key(name.text) {
            self.warn_of_unused(name, name.text);
        }
        let address = self.address(name)?;
        let mut element = 0;
        if self.cursor.eat("[") {
            element = self.integer()? as usize;
            self.cursor.expect("]")?;
        }
        if element >= address.length {
            return Err(self.error(self.cursor.span_from(name.start), "this is out of bounds"));
        }
        if bracketed {
            self.cursor.expect("]")?;
        }
        Ok(Observable::Location(address.location + element))
    }

    fn final_register(&mut self) -> Parsed<Observable> {
        let thread = self.thread_name()?;
        let thread = self.thread(&thread)?;
        self.cursor.expect(":")?;
        let name = self.word("a register")?;
        let known = self.test.threads[thread].registers.len();
        let register = self.register(thread, name.text);
        if register == known {
            self.warn_of_unused(name, &format!("P{thread}:{}", name.text));
        }
        if self.test.warnings.len() > Test::MAX_LOCATIONS {
            return Err(self.error(name.span(), "too many names here occur nowhere else"));
        }
        Ok(Observable::Register { thread, register })
    }

    /// The dialects allow it, but it is more often a slip.
    fn warn_of_unused(&mut self, token: Token<'a, Kind>, name: &str) {
        let warning = self.error(token.span(), format!("nothing else names `{name}`, so it is 0"));
        self.test.warnings.push(warning);
    }
}
