"""The one tokenizer, for formulas, expressions and families written as text. Nothing in a text is ever
run."""
