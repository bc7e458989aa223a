-- A draw counts for every corpus that holds its traces, so it must stand without the draws before it.
alter table draws add column earlier_chances blob;  -- as `chances`, before this draw; null for all zero
update draws set earlier_chances = (
    select chances from draws as earlier
    where earlier.population = draws.population and earlier.id < draws.id order by earlier.id desc limit 1
);
alter table draws drop column population;

-- The corpus in which the labeller read the trace, which fixes its text and criteria.
alter table spot_labels add column corpus_id integer references corpora (id);
-- The draw that the labeller was working through in order, or null.
alter table spot_labels add column draw_id integer references draws (id);
-- The label settles a dispute, and overrules the others on its trace.
alter table spot_labels add column settles integer not null default 0;
-- The label came from a sheet, and not from the review. Its `created` is when the sheet was saved.
alter table spot_labels add column imported integer not null default 0;
-- Set once the labeller could have seen the trace's verdict while this label was in force.
alter table spot_labels add column verdict_seen integer not null default 0;

-- Format 1 stored neither id. Each label goes to the run and the draw that were the latest when it was given.
create temp table labelled_in as
select key, corpus_id, started, resumed
from runs join corpora on corpora.id = corpus_id join traces on traces.id between first_trace and last_trace
where key in (select key from spot_labels);
create index temp.labelled_in_by_key on labelled_in (key);
create index drawn_by_key on drawn (key);

update spot_labels set
    corpus_id = (
        select corpus_id from (
            select corpus_id, started <= created as existed, iif(resumed <= created, resumed, started) as used
            from labelled_in where labelled_in.key = spot_labels.key
        )
        order by existed desc, used desc limit 1
    ),
    draw_id = (
        select max(draws.id) from drawn join draws on draws.id = drawn.draw_id
        where drawn.key = spot_labels.key and draws.created < spot_labels.created
    );
drop table labelled_in;

drop view if exists current_labels;
create view current_labels as
select printf('t%016x', key) as key, labeller, is_person, answer, note, created, settles
from spot_labels
where answer is not null and id in (select max(id) from spot_labels group by key, labeller, is_person, settles)
order by id;
