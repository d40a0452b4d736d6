//! A run's graph: SVG for places and lines, with HTML cards inside.

use maud::{Markup, html};

use super::focus::Scene;
use super::parts::{current, mark};
use crate::graph::Graph;
use crate::graph::layout::{COLUMN_GAP, Line, Point, ROW_GAP, Size, lay_out};
use crate::{Mark, Run, Task};

// `graph.css` has the same measures.
const CARD: i32 = 52;
const TEXT_LINE: i32 = 15;
const TITLE: i32 = 32;
const FAN_ROW: i32 = 26;
const PADDING: i32 = 10;
/// A larger matrix is drawn as a grid of marks.
const MOST_FAN_ROWS: usize = 8;
const GRID_COLUMNS: usize = 8;
/// Room for the outline of a card at the edge.
const MARGIN: i32 = 4;

/// Something drawn with its upper left corner at the origin.
#[derive(Default)]
struct Figure {
    size: Size,
    markup: Markup,
}

impl Figure {
    fn of_html(size: Size, content: &Markup) -> Self {
        let markup = html! { foreignObject width=(size.width) height=(size.height) { (content) } };
        Self { size, markup }
    }

    fn add(&mut self, Point { x, y }: Point, figure: &Self) {
        self.size.width = self.size.width.max(x + figure.size.width);
        self.size.height = self.size.height.max(y + figure.size.height);
        self.markup.0 +=
            &html! { g transform={ "translate(" (x) " " (y) ")" } { (figure.markup) } }.0;
    }

    fn stack(figures: impl Iterator<Item = Self>) -> Self {
        let mut stack = Self::default();
        for (index, figure) in figures.enumerate() {
            let y = if index == 0 { 0 } else { stack.size.height + ROW_GAP };
            stack.add(Point { x: 0, y }, &figure);
        }
        stack
    }

    fn framed(&self, class: &str, title: &Markup) -> Self {
        let (width, height) = (self.size.width + 2 * PADDING, TITLE + self.size.height + PADDING);
        let markup = html! { rect class=(class) width=(width) height=(height) rx="12" {} };
        let mut frame = Self { size: Size { width, height }, markup };
        frame.add(Point::default(), &Self::of_html(Size { width, height: TITLE }, title));
        frame.add(Point { x: PADDING, y: TITLE }, self);
        frame
    }
}

pub(super) fn graph(scene: &Scene<'_>) -> Markup {
    let Figure { size, markup } = pipeline(&scene.root.parts(), scene);
    if size == Size::default() {
        return html! { p #graph .nothing { "Nothing has been started." } };
    }
    let (width, height) = (size.width + 2 * MARGIN, size.height + 2 * MARGIN);
    html! {
        div #graph {
            // The graph shrinks to fit, as far as this lets it, and then it scrolls.
            svg width=(width * 4 / 5) height="0" aria-hidden="true" {}
            svg .graph width=(width) height=(height) role="group" aria-label="Graph"
                viewBox={ (-MARGIN) " " (-MARGIN) " " (width) " " (height) } { (markup) }
        }
    }
}

/// About as wide as the longest of these needs, besides `more`. What does not fit gets an ellipsis.
fn width_for<'a>(texts: impl Iterator<Item = &'a str>, more: i32) -> i32 {
    let longest = texts.map(|text| text.chars().take(100).count()).max().unwrap_or(0);
    (longest as i32 * 7 + more).clamp(184, 260)
}

fn pipeline(tasks: &[Task], scene: &Scene<'_>) -> Figure {
    let (ordinary, finally) = tasks.split_at(tasks.partition_point(|task| !task.is_finally));
    let graph = Graph::of(ordinary);
    let width_of = |rank| {
        let column = ordinary.iter().zip(&graph.ranks).filter(|(_, own)| **own == rank);
        column.map(|(task, _)| card_width(task)).max().unwrap_or(0)
    };
    let figures =
        ordinary.iter().zip(&graph.ranks).map(|(it, rank)| task(it, width_of(*rank), scene));
    let figures: Vec<Figure> = figures.collect();
    let layout = lay_out(&graph, &Vec::from_iter(figures.iter().map(|it| it.size)));
    let markup = html! { @for it in &layout.lines { (line(it, &ordinary[it.to])) } };
    let mut body = Figure { size: layout.size, markup };
    layout.corners.iter().zip(&figures).for_each(|(corner, figure)| body.add(*corner, figure));

    let Some(width) = finally.iter().map(card_width).max() else { return body };
    let last = Figure::stack(finally.iter().map(|it| task(it, width, scene)));
    let last = last.framed("finally", &html! { div .title { small { "finally" } } });
    // It follows on from the last column.
    let last_rank = graph.ranks.iter().max();
    let ends = (0..ordinary.len()).filter(|it| Some(&graph.ranks[*it]) == last_rank);
    let middles = Vec::from_iter(ends.map(|it| layout.corners[it].y + figures[it].size.height / 2));
    let middle = middles.iter().sum::<i32>() / middles.len().max(1) as i32;
    let (y, mut whole) = (middle - (last.size.height + TITLE - PADDING) / 2, Figure::default());
    whole.add(Point { x: 0, y: (-y).max(0) }, &body);
    whole.add(Point { x: body.size.width + COLUMN_GAP * 2 / 3, y: y.max(0) }, &last);
    whole
}

fn line(line: &Line, target: &Task) -> Markup {
    let mut path = String::new();
    let mut before: Option<Point> = None;
    for stretch in &line.stretches {
        let (x, y) = (stretch.x.start, stretch.y);
        path += &match before {
            None => format!("M{x} {y}"),
            Some(from) => format!("C{0} {1} {0} {y} {x} {y}", from.x.midpoint(x), from.y),
        };
        path += &format!("H{}", stretch.x.end);
        before = Some(Point { x: stretch.x.end, y });
    }
    html! { path .line data-mark=(target.status().mark.name()) d=(path) {} }
}

/// How a run of a matrix is told from the others.
fn member_name(run: &Run) -> &str {
    let is_plain = run.display_name.is_empty() && !run.combination.is_empty();
    if is_plain { &run.combination } else { run.title() }
}

fn card_width(task: &Task) -> i32 {
    match task.is_matrix {
        false => width_for(task.runs.iter().map(Run::title), 52),
        true if task.runs.len() > MOST_FAN_ROWS => GRID_COLUMNS as i32 * FAN_ROW + PADDING,
        true => width_for(task.runs.iter().map(member_name).chain([&*task.name]), 76),
    }
}

fn task(task: &Task, width: i32, scene: &Scene<'_>) -> Figure {
    match &task.runs[..] {
        [run] if !task.is_matrix && run.tasks.is_empty() => card(run, width, scene),
        [run] if !task.is_matrix => {
            let title = html! {
                (mark(run.status))
                strong { (run.title()) }
                small { (scene.context.length(run.period)) }
            };
            pipeline(&run.tasks, scene).framed("nest", &link(run, "title", &title, scene))
        }
        _ => fan(task, width, scene),
    }
}

fn link(run: &Run, class: &str, content: &Markup, scene: &Scene<'_>) -> Markup {
    let texts = [&run.name, &run.combination, run.summary()];
    let hint = Vec::from_iter(texts.into_iter().filter(|it| !it.is_empty())).join("\n");
    html! {
        a class=(class) href=(scene.link_to_part(run)) title=(hint) data-item
            data-mark=(run.status.mark.name()) aria-current=[current(scene.shows(run))] {
                (content)
            }
    }
}

fn card(run: &Run, width: i32, scene: &Scene<'_>) -> Figure {
    let content = html! {
        (mark(run.status))
        strong { (run.title()) }
        small {
            (scene.context.length(run.period))
            @if run.period.is_none() {
                (run.summary())
            } @else if !run.remark.is_empty() {
                " · " (run.remark)
            }
        }
    };
    // The reason for a skip is given room.
    let has_reason = run.status.mark == Mark::Skipped && run.summary() != run.status.word;
    let (class, more) = if has_reason { ("node reasoned", TEXT_LINE) } else { ("node", 0) };
    Figure::of_html(Size { width, height: CARD + more }, &link(run, class, &content, scene))
}

fn fan(task: &Task, width: i32, scene: &Scene<'_>) -> Figure {
    let (count, is_grid) = (task.runs.len(), task.runs.len() > MOST_FAN_ROWS);
    let member = |run: &Run| {
        html! {
            (mark(run.status))
            span .unseen[is_grid] { (member_name(run)) }
            @if !is_grid { small { (scene.context.length(run.period)) } }
        }
    };
    let ended = task.runs.iter().filter(|run| run.status.mark.is_over()).count();
    let content = html! {
        div .fan data-mark=(task.status().mark.name()) {
            div .title {
                (mark(task.status())) strong { (task.name) } small { (ended) "/" (count) }
            }
            div .members .grid[is_grid] {
                @for run in &task.runs { (link(run, "member", &member(run), scene)) }
            }
        }
    };
    let rows = if is_grid { count.div_ceil(GRID_COLUMNS) } else { count };
    Figure::of_html(Size { width, height: TITLE + rows as i32 * FAN_ROW + PADDING }, &content)
}
