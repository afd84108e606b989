SELECT pg_catalog.set_config('search_path', '', false);
CREATE SCHEMA swarmboard;
CREATE PROCEDURE swarmboard.apply(IN p_board integer, IN p_writer bigint, IN p_serial bigint, IN p_known bigint, IN p_setup bigint, IN p_holds bigint, IN p_revisions integer, IN p_positions integer, IN p_one_agent boolean, IN p_resent boolean, IN p_oldest bigint, IN p_horizon bigint, IN p_topics integer, IN p_reopens boolean, IN p_soonest bigint, IN p_new_setup bigint, IN p_new_holds bigint, IN p_guards text[], IN p_ranges text[], IN p_replaced text[], IN p_updated text[], IN p_records text[], IN p_created text[], IN p_rewritten text[], IN p_erased text[], IN p_posted text[], IN p_runs text[], IN p_members text[], IN p_events text[], IN p_takes text[], INOUT reply text)
    LANGUAGE plpgsql
    AS $$
DECLARE
    v_base bigint; v_now bigint; v_positions bigint; v_head text; v_count integer;
    v_rows text; v_flushed pg_lsn;
    v_revision bigint; v_time bigint; v_alarm bigint; v_soonest bigint; v_expires bigint;
    v_reopened bigint; v_topics integer := 0; v_state text; v_taken text; v_take text[];
    v_takes bigint[]; v_is_stale boolean; v_saves boolean;
BEGIN
    
IF current_setting('transaction_isolation') || current_setting('enable_sort')
    <> 'read committedoff'
THEN
    COMMIT;
    SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    PERFORM set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'off', true), set_config('enable_hashjoin', 'off', true), set_config('enable_mergejoin', 'off', true), set_config('enable_material', 'off', true), set_config('enable_memoize', 'off', true), set_config('enable_sort', 'off', true), set_config('jit', 'off', true), set_config('max_parallel_workers_per_gather', '0', true), set_config('plan_cache_mode', 'force_generic_plan', true);
END IF;
v_rows := set_config('synchronous_commit', 'off', true)
    || pg_advisory_xact_lock(1398231629, p_board)::text;
    
SELECT revision, revision + p_revisions, CASE WHEN manual_clock = 1 THEN time
    ELSE greatest(time, (date_part('epoch', clock_timestamp()) * 1e6)::bigint) END, alarm, positions, reopened, 'stale',
    floor > p_oldest OR (p_setup <> setup AND p_setup <> -1)
    OR (p_holds <> holds AND p_holds <> -1)
INTO v_base, v_revision, v_now, v_alarm, v_positions, v_reopened, v_state, v_is_stale
FROM swarmboard.boards WHERE id = p_board;
    <<writing>>
    BEGIN
        
IF p_resent OR v_base IS NULL OR v_base < p_known OR v_is_stale OR v_alarm <= v_now THEN
    IF v_base IS NULL THEN RETURN; END IF;
    EXIT writing WHEN v_base < p_known;
    -- The same batch has been here before, or a later one has, which makes this one void.
    IF p_resent AND p_serial <= (
        SELECT serial FROM swarmboard.receipts WHERE board = p_board AND writer = p_writer
    ) THEN
        
SELECT state, base, time, takes INTO v_state, v_base, v_time, v_takes
FROM swarmboard.receipts WHERE board = p_board AND writer = p_writer;
FOR i IN 1 .. coalesce(cardinality(v_takes), 0) LOOP
    SELECT coalesce(string_agg(format('[%s,%s,%s,%s,%s,%s,%s,%s,%s,%s,%s]', to_json(id), to_json(kind), priority,
    position, version, attempts, gate, coalesce(to_json(root), 'null'), created, context, detail), ','), '') INTO v_rows FROM swarmboard.task_rows
    WHERE board = p_board AND status || '' = 'RUNNING' AND claim = v_takes[i] AND id = ANY(ARRAY(
        SELECT task FROM swarmboard.log WHERE board = p_board AND revision = v_takes[i]
    ));
    v_taken := concat_ws(',', v_taken, '[' || v_rows || ']');
END LOOP;
        EXIT writing;
    END IF;
    -- A copy of a batch that was sent again may still be on its way, and must find a receipt.
    v_saves := p_resent;
    IF v_alarm <= least(v_now, p_horizon) THEN
        v_saves := true;
        v_alarm := coalesce((
SELECT min(expires) FROM (SELECT * FROM (SELECT expires FROM swarmboard.records WHERE board = p_board AND expires <= 9007199254740991 ORDER BY expires LIMIT 1) AS part UNION ALL SELECT * FROM (SELECT expires FROM swarmboard.task_rows WHERE (CASE WHEN attempts > 0 OR gate = 2 THEN 1 ELSE 0 END) = 0 AND board = p_board AND expires <= 9007199254740991 ORDER BY expires LIMIT 1) AS part UNION ALL SELECT * FROM (SELECT expires FROM swarmboard.task_rows WHERE (CASE WHEN attempts > 0 OR gate = 2 THEN 1 ELSE 0 END) = 1 AND board = p_board AND expires <= 9007199254740991 ORDER BY expires LIMIT 1) AS part) AS firsts
), 9007199254740991);
        IF v_alarm <= least(v_now, p_horizon) THEN
            v_state := 'overdue';
            EXIT writing;
        END IF;
    END IF;
    EXIT writing WHEN v_is_stale;
END IF;
        IF p_guards IS NOT NULL THEN 
    PERFORM FROM (SELECT place, p_guards[place][1]::text AS space, p_guards[place][2]::text AS key, p_guards[place][3]::bigint AS low, p_guards[place][4]::bigint AS high FROM (SELECT generate_series(1, array_length(p_guards, 1)) AS place) AS places OFFSET 0) AS n, LATERAL (
        SELECT coalesce(CASE WHEN n.space = 'task'
            THEN (SELECT version FROM swarmboard.task_rows t
                WHERE t.board = p_board AND t.id = n.key)
            ELSE (SELECT CASE WHEN value IS NULL THEN -version ELSE version END
                FROM swarmboard.records r WHERE r.board = p_board AND r.space = n.space AND r.key = n.key)
        END, 0) AS state OFFSET 0
    ) AS stored WHERE state < n.low OR state > n.high LIMIT 1;
    EXIT writing WHEN FOUND; END IF;IF p_ranges IS NOT NULL THEN 
    PERFORM FROM (SELECT place, p_ranges[place][1]::text AS space, p_ranges[place][2]::text AS low, p_ranges[place][3]::text AS high, p_ranges[place][4]::bigint AS revision FROM (SELECT generate_series(1, array_length(p_ranges, 1)) AS place) AS places OFFSET 0) AS n
    WHERE CASE WHEN n.revision < v_base THEN EXISTS (
        SELECT FROM swarmboard.records r WHERE r.board = p_board AND r.space = n.space AND r.key >= n.low AND r.key < n.high AND r.version > n.revision
    ) END LIMIT 1;
    EXIT writing WHEN FOUND; END IF;IF p_replaced IS NOT NULL THEN 
    UPDATE swarmboard.records t SET version = CASE WHEN n.version > 9007199254740992 THEN n.version - 9007199254740992 + v_base ELSE n.version END, value = n.value,
        expires = CASE WHEN n.expires > 9007199254740992 THEN n.expires - 9007199254740992 + v_now
        WHEN n.expires > 0 THEN t.expires END, agent = n.agent, time = v_now
    FROM (SELECT place, p_replaced[place][1]::text AS space, p_replaced[place][2]::text AS key, p_replaced[place][3]::bigint AS version, p_replaced[place][4]::text AS value, p_replaced[place][5]::bigint AS expires, p_replaced[place][6]::text AS agent, p_replaced[place][7]::bigint AS expected FROM (SELECT generate_series(1, array_length(p_replaced, 1)) AS place) AS places OFFSET 0) AS n
    WHERE t.ctid = (SELECT ctid FROM swarmboard.records r WHERE r.board = p_board AND r.space = n.space AND r.key = n.key)
        AND t.version = n.expected AND t.value IS NOT NULL;
    GET DIAGNOSTICS v_count = ROW_COUNT;
        IF v_count < array_length(p_replaced, 1) THEN
            EXIT writing WHEN v_count = 0; ROLLBACK; reply := ''; RETURN;
        END IF; END IF;IF p_updated IS NOT NULL THEN 
    UPDATE swarmboard.task_rows t SET
        kind = n.kind, status = n.status, version = CASE WHEN n.version > 9007199254740992 THEN n.version - 9007199254740992 + v_base ELSE n.version END,
        claim = CASE WHEN n.claim > 9007199254740992 THEN n.claim - 9007199254740992 + v_base ELSE n.claim END, expires = CASE WHEN n.expires > 9007199254740992 THEN n.expires - 9007199254740992 + v_now
        WHEN n.expires > 0 THEN t.expires END, agent = n.agent,
        attempts = n.attempts, gate = n.gate, context = coalesce(n.context, t.context),
        result = n.result, detail = n.detail,
        updated = CASE WHEN n.version > 9007199254740992 THEN v_now ELSE t.updated END
    FROM (SELECT place, p_updated[place][1]::text AS id, p_updated[place][2]::text AS kind, p_updated[place][3]::text AS status, p_updated[place][4]::bigint AS version, p_updated[place][5]::bigint AS claim, p_updated[place][6]::bigint AS expires, p_updated[place][7]::text AS agent, p_updated[place][8]::int AS attempts, p_updated[place][9]::int AS gate, p_updated[place][10]::text AS context, p_updated[place][11]::text AS result, p_updated[place][12]::text AS detail, p_updated[place][13]::bigint AS expected FROM (SELECT generate_series(1, array_length(p_updated, 1)) AS place) AS places OFFSET 0) AS n
    WHERE t.ctid = (SELECT ctid FROM swarmboard.task_rows r WHERE r.board = p_board AND r.id = n.id) AND t.version = n.expected;
    GET DIAGNOSTICS v_count = ROW_COUNT;
        IF v_count < array_length(p_updated, 1) THEN
             ROLLBACK; reply := ''; RETURN;
        END IF; END IF;IF p_records IS NOT NULL THEN 
    INSERT INTO swarmboard.records (board, space, key, version, value, expires, agent, time)
    SELECT p_board, space, key, CASE WHEN version > 9007199254740992 THEN version - 9007199254740992 + v_base ELSE version END, value, expires - 9007199254740992 + v_now, agent, v_now
    FROM (SELECT place, p_records[place][1]::text AS space, p_records[place][2]::text AS key, p_records[place][3]::bigint AS version, p_records[place][4]::text AS value, p_records[place][5]::bigint AS expires, p_records[place][6]::text AS agent FROM (SELECT generate_series(1, array_length(p_records, 1)) AS place) AS places OFFSET 0) AS n ON CONFLICT (board, space, key) DO UPDATE
    SET version = excluded.version, value = excluded.value, agent = excluded.agent, time = v_now, expires = excluded.expires; END IF;IF p_created IS NOT NULL THEN 
    INSERT INTO swarmboard.records (board, space, key, version, value, expires, agent, time)
    SELECT p_board, space, key, CASE WHEN version > 9007199254740992 THEN version - 9007199254740992 + v_base ELSE version END, value, expires - 9007199254740992 + v_now, agent, v_now
    FROM (SELECT place, p_created[place][1]::text AS space, p_created[place][2]::text AS key, p_created[place][3]::bigint AS version, p_created[place][4]::text AS value, p_created[place][5]::bigint AS expires, p_created[place][6]::text AS agent FROM (SELECT generate_series(1, array_length(p_created, 1)) AS place) AS places OFFSET 0) AS n; END IF;IF p_rewritten IS NOT NULL THEN 
    INSERT INTO swarmboard.records (board, space, key, version, value, expires, agent, time)
    SELECT p_board, space, key, CASE WHEN version > 9007199254740992 THEN version - 9007199254740992 + v_base ELSE version END, value, NULL, agent, v_now
    FROM (SELECT place, p_rewritten[place][1]::text AS space, p_rewritten[place][2]::text AS key, p_rewritten[place][3]::bigint AS version, p_rewritten[place][4]::text AS value, p_rewritten[place][5]::bigint AS expires, p_rewritten[place][6]::text AS agent FROM (SELECT generate_series(1, array_length(p_rewritten, 1)) AS place) AS places OFFSET 0) AS n ON CONFLICT (board, space, key) DO UPDATE
    SET version = excluded.version, value = excluded.value, agent = excluded.agent, time = v_now; END IF;IF p_erased IS NOT NULL THEN 
    DELETE FROM swarmboard.records WHERE ctid = ANY(ARRAY(
        SELECT (SELECT ctid FROM swarmboard.records r WHERE r.board = p_board AND r.space = n.space AND r.key = n.key) FROM (SELECT place, p_erased[place][1]::text AS space, p_erased[place][2]::text AS key FROM (SELECT generate_series(1, array_length(p_erased, 1)) AS place) AS places OFFSET 0) AS n
    )); END IF;IF p_posted IS NOT NULL THEN 
    INSERT INTO swarmboard.task_rows (board, id, kind, status, priority, position, version, claim, expires, agent, attempts, gate, root, context, result, detail, created, updated)
    SELECT p_board, id, kind, status, priority, position - 9007199254740992 + v_positions,
        version - 9007199254740992 + v_base, claim - 9007199254740992 + v_base, expires - 9007199254740992 + v_now, agent,
        attempts, gate, root, context, result, detail, v_now, v_now
    FROM (SELECT place, p_posted[place][1]::text AS id, p_posted[place][2]::text AS kind, p_posted[place][3]::text AS status, p_posted[place][4]::bigint AS version, p_posted[place][5]::bigint AS claim, p_posted[place][6]::bigint AS expires, p_posted[place][7]::text AS agent, p_posted[place][8]::int AS attempts, p_posted[place][9]::int AS gate, p_posted[place][10]::text AS context, p_posted[place][11]::text AS result, p_posted[place][12]::text AS detail, p_posted[place][13]::int AS priority, p_posted[place][14]::bigint AS position, p_posted[place][15]::text AS root FROM (SELECT generate_series(1, array_length(p_posted, 1)) AS place) AS places OFFSET 0) AS n; END IF;IF p_runs IS NOT NULL THEN 
    INSERT INTO swarmboard.task_rows (board, id, kind, status, priority, position, version, expires,
        attempts, gate, root, context, detail, created, updated, posted, posted_seq)
    SELECT p_board, id, kind, 'PENDING', priority, v_positions + position + seq, v_base + revision,
        expires - 9007199254740992 + v_now, 0, gate, root, context, detail, v_now, v_now,
        v_base + revision, seq
    FROM (SELECT *, member - first AS seq, p_members[2 * member - 1] AS id,
            p_members[2 * member] AS context
        FROM (SELECT *, generate_series(first, last) AS member FROM (SELECT place, p_runs[place][1]::int AS revision, p_runs[place][2]::text AS kind, p_runs[place][3]::int AS priority, p_runs[place][4]::int AS position, p_runs[place][5]::bigint AS expires, p_runs[place][6]::int AS gate, p_runs[place][7]::text AS root, p_runs[place][8]::text AS detail, p_runs[place][9]::text AS agent, p_runs[place][10]::text AS value, p_runs[place][11]::text AS reason, p_runs[place][12]::int AS first, p_runs[place][13]::int AS last FROM (SELECT generate_series(1, array_length(p_runs, 1)) AS place) AS places OFFSET 0) AS n) AS n) AS n;
    INSERT INTO swarmboard.log
        (board, revision, seq, type, task, agent, value, reason, time, in_run)
    SELECT p_board, v_base + revision, seq, 'task.posted', id, agent,
        concat(value, context, '}'), reason, v_now, 1
    FROM (SELECT *, member - first AS seq, p_members[2 * member - 1] AS id,
            p_members[2 * member] AS context
        FROM (SELECT *, generate_series(first, last) AS member FROM (SELECT place, p_runs[place][1]::int AS revision, p_runs[place][2]::text AS kind, p_runs[place][3]::int AS priority, p_runs[place][4]::int AS position, p_runs[place][5]::bigint AS expires, p_runs[place][6]::int AS gate, p_runs[place][7]::text AS root, p_runs[place][8]::text AS detail, p_runs[place][9]::text AS agent, p_runs[place][10]::text AS value, p_runs[place][11]::text AS reason, p_runs[place][12]::int AS first, p_runs[place][13]::int AS last FROM (SELECT generate_series(1, array_length(p_runs, 1)) AS place) AS places OFFSET 0) AS n) AS n) AS n; END IF;IF p_events IS NOT NULL THEN 
    INSERT INTO swarmboard.log
        (board, revision, seq, type, key, task, agent, value, reason, reads, time, follows)
    SELECT p_board, v_base + revision, seq, type, key, task, agent, value, reason, reads, v_now,
        CASE WHEN p_one_agent AND (v_base + revision) % 16 BETWEEN 1 AND revision - 1
        THEN 1 END
    FROM (SELECT place, p_events[place][1]::int AS revision, p_events[place][2]::int AS seq, p_events[place][3]::text AS type, p_events[place][4]::text AS key, p_events[place][5]::text AS task, p_events[place][6]::text AS agent, p_events[place][7]::text AS value, p_events[place][8]::text AS reason, p_events[place][9]::text AS reads FROM (SELECT generate_series(1, array_length(p_events, 1)) AS place) AS places OFFSET 0) AS n; END IF;
        v_state := 'done';
        v_soonest := v_now + p_soonest;
        IF p_takes IS NOT NULL THEN 
FOREACH v_take SLICE 1 IN ARRAY p_takes LOOP
    v_expires := v_now + v_take[3]::bigint;
    IF v_take[8] IS NOT NULL THEN 
    WITH claimed AS (
        UPDATE swarmboard.task_rows SET status = 'RUNNING', version = v_revision + 1,
            claim = v_revision + 1, expires = v_expires, agent = v_take[4],
            attempts = attempts + 1, updated = v_now
        WHERE ctid = ANY(ARRAY(SELECT ctid FROM ((SELECT ctid, priority, position, gate FROM swarmboard.task_rows
        WHERE board = p_board AND status = 'PENDING' AND expires IS NULL AND kind = v_take[8] AND priority > 0 ORDER BY priority DESC, position) UNION ALL (SELECT ctid, priority, position, gate FROM swarmboard.task_rows
        WHERE board = p_board AND status = 'PENDING' AND expires IS NULL AND kind = v_take[8] AND priority = 0 AND position >= CASE WHEN v_reopened <= v_take[9]::bigint THEN v_take[10]::bigint ELSE 0 END ORDER BY priority DESC, position) UNION ALL (SELECT ctid, priority, position, gate FROM swarmboard.task_rows
        WHERE board = p_board AND status = 'PENDING' AND expires IS NULL AND kind = v_take[8] AND priority < 0 ORDER BY priority DESC, position) LIMIT v_take[2]::int) AS ready WHERE gate = 0))
        RETURNING id, format('[%s,%s,%s,%s,%s,%s,%s,%s,%s,%s,%s]', to_json(id), to_json(kind), priority,
    position, version, attempts, gate, coalesce(to_json(root), 'null'), created, context, detail) AS json
    ), logged AS (
        INSERT INTO swarmboard.log (board, revision, seq, type, task, agent, time)
        SELECT p_board, v_revision + 1, row_number() OVER () - 1, 'task.claimed', id, v_take[4],
            v_now
        FROM claimed
    )
    SELECT string_agg(json, ','), v_take[2]::int - count(*) INTO v_rows, v_count FROM claimed;
    ELSE 
    WITH claimed AS (
        UPDATE swarmboard.task_rows SET status = 'RUNNING', version = v_revision + 1,
            claim = v_revision + 1, expires = v_expires, agent = v_take[4],
            attempts = attempts + 1, updated = v_now
        WHERE ctid = ANY(ARRAY(SELECT ctid FROM (SELECT firsts.* FROM unnest(v_take[1]::text[]) AS wanted,
        LATERAL (SELECT ctid, priority, position, gate FROM swarmboard.task_rows
        WHERE board = p_board AND status = 'PENDING' AND expires IS NULL AND kind = wanted ORDER BY priority DESC, position LIMIT v_take[2]::int) AS firsts
        ORDER BY priority DESC, position LIMIT v_take[2]::int) AS ready WHERE gate = 0))
        RETURNING id, format('[%s,%s,%s,%s,%s,%s,%s,%s,%s,%s,%s]', to_json(id), to_json(kind), priority,
    position, version, attempts, gate, coalesce(to_json(root), 'null'), created, context, detail) AS json
    ), logged AS (
        INSERT INTO swarmboard.log (board, revision, seq, type, task, agent, time)
        SELECT p_board, v_revision + 1, row_number() OVER () - 1, 'task.claimed', id, v_take[4],
            v_now
        FROM claimed
    )
    SELECT string_agg(json, ','), v_take[2]::int - count(*) INTO v_rows, v_count FROM claimed;
    END IF;
    IF v_rows IS NULL THEN
        v_takes := v_takes || 0::bigint;
    ELSE
        v_revision := v_revision + 1;
        v_takes := v_takes || v_revision;
        v_soonest := least(v_soonest, v_expires);
        IF v_take[5] IS NOT NULL THEN
            v_expires := v_now + v_take[7]::bigint;
            v_soonest := least(v_soonest, v_expires);
            INSERT INTO swarmboard.records (board, space, key, version, value, expires, agent, time)
            VALUES (p_board, 'receipt', v_take[5], v_revision,
                v_take[6], v_expires, v_take[4], v_now)
            ON CONFLICT (board, space, key) DO UPDATE
    SET version = excluded.version, value = excluded.value, agent = excluded.agent, time = v_now, expires = v_expires;
        END IF;
    END IF;
    IF v_count > 0 THEN
        -- What is left of those that it picked is behind a gate.
        SELECT concat_ws(',', v_rows, string_agg(format('[%s,%s,%s,%s,%s,%s,%s,%s,%s,%s,%s]', to_json(id), to_json(kind), priority,
    position, version, attempts, gate, coalesce(to_json(root), 'null'), created, context, detail), ',')) INTO v_rows
        FROM swarmboard.task_rows
        WHERE ctid = ANY(ARRAY(SELECT ctid FROM (SELECT firsts.* FROM unnest(v_take[1]::text[]) AS wanted,
        LATERAL (SELECT ctid, priority, position, gate FROM swarmboard.task_rows
        WHERE board = p_board AND status = 'PENDING' AND expires IS NULL AND kind = wanted ORDER BY priority DESC, position LIMIT v_count) AS firsts
        ORDER BY priority DESC, position LIMIT v_count) AS gated));
    END IF;
    v_taken := concat_ws(',', v_taken, '[' || v_rows || ']');
END LOOP;
 END IF;
        v_topics := p_topics
            | CASE WHEN v_revision > v_base THEN 1 ELSE 0 END
            | CASE WHEN v_soonest < v_alarm THEN 2 ELSE 0 END;
    END writing;
    
IF v_topics > 0 OR v_saves THEN
    UPDATE swarmboard.boards SET time = v_now, alarm = least(v_alarm, v_soonest),
        revision = CASE WHEN v_topics > 0 THEN v_revision ELSE revision END,
        positions = positions + CASE WHEN v_topics > 0 THEN p_positions ELSE 0 END,
        changes = changes + (v_topics & 1),
        reopened = CASE WHEN p_reopens THEN changes + 1 ELSE reopened END,
        work = work + (v_topics & 2) / 2,
        releases = releases + v_topics / 4,
        setup = CASE WHEN p_new_setup > 0 THEN p_new_setup ELSE setup END,
        holds = CASE WHEN p_new_holds > 0 THEN p_new_holds ELSE holds END
    WHERE id = p_board RETURNING array_to_json(ARRAY[revision, floor, v_now, v_now, alarm, changes, work, releases, setup, holds]) INTO v_head;
    
    UPDATE swarmboard.receipts
    SET serial = p_serial, state = v_state, base = v_base, time = v_now, takes = v_takes
    WHERE board = p_board AND writer = p_writer AND serial < p_serial;
    IF NOT FOUND THEN
        -- This fails, and so undoes the batch, if it is a first copy that has been overtaken.
        INSERT INTO swarmboard.receipts
        VALUES (p_board, p_writer, p_serial, v_state, v_base, v_now, v_takes);
        DELETE FROM swarmboard.receipts
        WHERE p_writer % 64 = 0 AND board = p_board AND time < v_now - 604800000000;
    END IF;
ELSE
    SELECT array_to_json(ARRAY[revision, floor, v_now, v_now, alarm, changes, work, releases, setup, holds]) INTO v_head FROM swarmboard.boards WHERE id = p_board;
END IF;
    
reply := format('["%s",%s,%s,%s,[%s]]', v_state, v_head, v_base, coalesce(v_time, v_now), v_taken);
IF v_topics > 0 THEN
    v_rows := pg_notify('swarmboard_' || p_board || '_1', v_head)::text;
    IF v_topics > 1 THEN
        IF v_topics & 2 > 0 THEN v_rows := pg_notify('swarmboard_' || p_board || '_2', v_head)::text; END IF;
        IF v_topics >= 4 THEN v_rows := pg_notify('swarmboard_' || p_board || '_4', v_head)::text; END IF;
    END IF;
END IF;
COMMIT;
IF v_topics > 0 OR p_resent OR (v_state = 'done' AND v_revision > p_known) THEN
    v_flushed := swarmboard.flush();
END IF;
END $$;
CREATE PROCEDURE swarmboard.apply_claims(IN p_board integer, IN p_writer bigint, IN p_serial bigint, IN p_known bigint, IN p_setup bigint, IN p_holds bigint, IN p_revisions integer, IN p_positions integer, IN p_one_agent boolean, IN p_resent boolean, IN p_oldest bigint, IN p_horizon bigint, IN p_topics integer, IN p_reopens boolean, IN p_soonest bigint, IN p_new_setup bigint, IN p_new_holds bigint, IN p_takes text[], INOUT reply text)
    LANGUAGE plpgsql
    AS $$
DECLARE
    v_base bigint; v_now bigint; v_positions bigint; v_head text; v_count integer;
    v_rows text; v_flushed pg_lsn;
    v_revision bigint; v_time bigint; v_alarm bigint; v_soonest bigint; v_expires bigint;
    v_reopened bigint; v_topics integer := 0; v_state text; v_taken text; v_take text[];
    v_takes bigint[]; v_is_stale boolean; v_saves boolean;
BEGIN
    
IF current_setting('transaction_isolation') || current_setting('enable_sort')
    <> 'read committedoff'
THEN
    COMMIT;
    SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    PERFORM set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'off', true), set_config('enable_hashjoin', 'off', true), set_config('enable_mergejoin', 'off', true), set_config('enable_material', 'off', true), set_config('enable_memoize', 'off', true), set_config('enable_sort', 'off', true), set_config('jit', 'off', true), set_config('max_parallel_workers_per_gather', '0', true), set_config('plan_cache_mode', 'force_generic_plan', true);
END IF;
v_rows := set_config('synchronous_commit', 'off', true)
    || pg_advisory_xact_lock(1398231629, p_board)::text;
    
SELECT revision, revision + p_revisions, CASE WHEN manual_clock = 1 THEN time
    ELSE greatest(time, (date_part('epoch', clock_timestamp()) * 1e6)::bigint) END, alarm, positions, reopened, 'stale',
    floor > p_oldest OR (p_setup <> setup AND p_setup <> -1)
    OR (p_holds <> holds AND p_holds <> -1)
INTO v_base, v_revision, v_now, v_alarm, v_positions, v_reopened, v_state, v_is_stale
FROM swarmboard.boards WHERE id = p_board;
    <<writing>>
    BEGIN
        
IF p_resent OR v_base IS NULL OR v_base < p_known OR v_is_stale OR v_alarm <= v_now THEN
    IF v_base IS NULL THEN RETURN; END IF;
    EXIT writing WHEN v_base < p_known;
    -- The same batch has been here before, or a later one has, which makes this one void.
    IF p_resent AND p_serial <= (
        SELECT serial FROM swarmboard.receipts WHERE board = p_board AND writer = p_writer
    ) THEN
        
SELECT state, base, time, takes INTO v_state, v_base, v_time, v_takes
FROM swarmboard.receipts WHERE board = p_board AND writer = p_writer;
FOR i IN 1 .. coalesce(cardinality(v_takes), 0) LOOP
    SELECT coalesce(string_agg(format('[%s,%s,%s,%s,%s,%s,%s,%s,%s,%s,%s]', to_json(id), to_json(kind), priority,
    position, version, attempts, gate, coalesce(to_json(root), 'null'), created, context, detail), ','), '') INTO v_rows FROM swarmboard.task_rows
    WHERE board = p_board AND status || '' = 'RUNNING' AND claim = v_takes[i] AND id = ANY(ARRAY(
        SELECT task FROM swarmboard.log WHERE board = p_board AND revision = v_takes[i]
    ));
    v_taken := concat_ws(',', v_taken, '[' || v_rows || ']');
END LOOP;
        EXIT writing;
    END IF;
    -- A copy of a batch that was sent again may still be on its way, and must find a receipt.
    v_saves := p_resent;
    IF v_alarm <= least(v_now, p_horizon) THEN
        v_saves := true;
        v_alarm := coalesce((
SELECT min(expires) FROM (SELECT * FROM (SELECT expires FROM swarmboard.records WHERE board = p_board AND expires <= 9007199254740991 ORDER BY expires LIMIT 1) AS part UNION ALL SELECT * FROM (SELECT expires FROM swarmboard.task_rows WHERE (CASE WHEN attempts > 0 OR gate = 2 THEN 1 ELSE 0 END) = 0 AND board = p_board AND expires <= 9007199254740991 ORDER BY expires LIMIT 1) AS part UNION ALL SELECT * FROM (SELECT expires FROM swarmboard.task_rows WHERE (CASE WHEN attempts > 0 OR gate = 2 THEN 1 ELSE 0 END) = 1 AND board = p_board AND expires <= 9007199254740991 ORDER BY expires LIMIT 1) AS part) AS firsts
), 9007199254740991);
        IF v_alarm <= least(v_now, p_horizon) THEN
            v_state := 'overdue';
            EXIT writing;
        END IF;
    END IF;
    EXIT writing WHEN v_is_stale;
END IF;
        
        v_state := 'done';
        v_soonest := v_now + p_soonest;
        
FOREACH v_take SLICE 1 IN ARRAY p_takes LOOP
    v_expires := v_now + v_take[3]::bigint;
    IF v_take[8] IS NOT NULL THEN 
    WITH claimed AS (
        UPDATE swarmboard.task_rows SET status = 'RUNNING', version = v_revision + 1,
            claim = v_revision + 1, expires = v_expires, agent = v_take[4],
            attempts = attempts + 1, updated = v_now
        WHERE ctid = ANY(ARRAY(SELECT ctid FROM ((SELECT ctid, priority, position, gate FROM swarmboard.task_rows
        WHERE board = p_board AND status = 'PENDING' AND expires IS NULL AND kind = v_take[8] AND priority > 0 ORDER BY priority DESC, position) UNION ALL (SELECT ctid, priority, position, gate FROM swarmboard.task_rows
        WHERE board = p_board AND status = 'PENDING' AND expires IS NULL AND kind = v_take[8] AND priority = 0 AND position >= CASE WHEN v_reopened <= v_take[9]::bigint THEN v_take[10]::bigint ELSE 0 END ORDER BY priority DESC, position) UNION ALL (SELECT ctid, priority, position, gate FROM swarmboard.task_rows
        WHERE board = p_board AND status = 'PENDING' AND expires IS NULL AND kind = v_take[8] AND priority < 0 ORDER BY priority DESC, position) LIMIT v_take[2]::int) AS ready WHERE gate = 0))
        RETURNING id, format('[%s,%s,%s,%s,%s,%s,%s,%s,%s,%s,%s]', to_json(id), to_json(kind), priority,
    position, version, attempts, gate, coalesce(to_json(root), 'null'), created, context, detail) AS json
    ), logged AS (
        INSERT INTO swarmboard.log (board, revision, seq, type, task, agent, time)
        SELECT p_board, v_revision + 1, row_number() OVER () - 1, 'task.claimed', id, v_take[4],
            v_now
        FROM claimed
    )
    SELECT string_agg(json, ','), v_take[2]::int - count(*) INTO v_rows, v_count FROM claimed;
    ELSE 
    WITH claimed AS (
        UPDATE swarmboard.task_rows SET status = 'RUNNING', version = v_revision + 1,
            claim = v_revision + 1, expires = v_expires, agent = v_take[4],
            attempts = attempts + 1, updated = v_now
        WHERE ctid = ANY(ARRAY(SELECT ctid FROM (SELECT firsts.* FROM unnest(v_take[1]::text[]) AS wanted,
        LATERAL (SELECT ctid, priority, position, gate FROM swarmboard.task_rows
        WHERE board = p_board AND status = 'PENDING' AND expires IS NULL AND kind = wanted ORDER BY priority DESC, position LIMIT v_take[2]::int) AS firsts
        ORDER BY priority DESC, position LIMIT v_take[2]::int) AS ready WHERE gate = 0))
        RETURNING id, format('[%s,%s,%s,%s,%s,%s,%s,%s,%s,%s,%s]', to_json(id), to_json(kind), priority,
    position, version, attempts, gate, coalesce(to_json(root), 'null'), created, context, detail) AS json
    ), logged AS (
        INSERT INTO swarmboard.log (board, revision, seq, type, task, agent, time)
        SELECT p_board, v_revision + 1, row_number() OVER () - 1, 'task.claimed', id, v_take[4],
            v_now
        FROM claimed
    )
    SELECT string_agg(json, ','), v_take[2]::int - count(*) INTO v_rows, v_count FROM claimed;
    END IF;
    IF v_rows IS NULL THEN
        v_takes := v_takes || 0::bigint;
    ELSE
        v_revision := v_revision + 1;
        v_takes := v_takes || v_revision;
        v_soonest := least(v_soonest, v_expires);
        IF v_take[5] IS NOT NULL THEN
            v_expires := v_now + v_take[7]::bigint;
            v_soonest := least(v_soonest, v_expires);
            INSERT INTO swarmboard.records (board, space, key, version, value, expires, agent, time)
            VALUES (p_board, 'receipt', v_take[5], v_revision,
                v_take[6], v_expires, v_take[4], v_now)
            ON CONFLICT (board, space, key) DO UPDATE
    SET version = excluded.version, value = excluded.value, agent = excluded.agent, time = v_now, expires = v_expires;
        END IF;
    END IF;
    IF v_count > 0 THEN
        -- What is left of those that it picked is behind a gate.
        SELECT concat_ws(',', v_rows, string_agg(format('[%s,%s,%s,%s,%s,%s,%s,%s,%s,%s,%s]', to_json(id), to_json(kind), priority,
    position, version, attempts, gate, coalesce(to_json(root), 'null'), created, context, detail), ',')) INTO v_rows
        FROM swarmboard.task_rows
        WHERE ctid = ANY(ARRAY(SELECT ctid FROM (SELECT firsts.* FROM unnest(v_take[1]::text[]) AS wanted,
        LATERAL (SELECT ctid, priority, position, gate FROM swarmboard.task_rows
        WHERE board = p_board AND status = 'PENDING' AND expires IS NULL AND kind = wanted ORDER BY priority DESC, position LIMIT v_count) AS firsts
        ORDER BY priority DESC, position LIMIT v_count) AS gated));
    END IF;
    v_taken := concat_ws(',', v_taken, '[' || v_rows || ']');
END LOOP;
        v_topics := p_topics
            | CASE WHEN v_revision > v_base THEN 1 ELSE 0 END
            | CASE WHEN v_soonest < v_alarm THEN 2 ELSE 0 END;
    END writing;
    
IF v_topics > 0 OR v_saves THEN
    UPDATE swarmboard.boards SET time = v_now, alarm = least(v_alarm, v_soonest),
        revision = CASE WHEN v_topics > 0 THEN v_revision ELSE revision END,
        positions = positions + CASE WHEN v_topics > 0 THEN p_positions ELSE 0 END,
        changes = changes + (v_topics & 1),
        reopened = CASE WHEN p_reopens THEN changes + 1 ELSE reopened END,
        work = work + (v_topics & 2) / 2,
        releases = releases + v_topics / 4,
        setup = CASE WHEN p_new_setup > 0 THEN p_new_setup ELSE setup END,
        holds = CASE WHEN p_new_holds > 0 THEN p_new_holds ELSE holds END
    WHERE id = p_board RETURNING array_to_json(ARRAY[revision, floor, v_now, v_now, alarm, changes, work, releases, setup, holds]) INTO v_head;
    
    UPDATE swarmboard.receipts
    SET serial = p_serial, state = v_state, base = v_base, time = v_now, takes = v_takes
    WHERE board = p_board AND writer = p_writer AND serial < p_serial;
    IF NOT FOUND THEN
        -- This fails, and so undoes the batch, if it is a first copy that has been overtaken.
        INSERT INTO swarmboard.receipts
        VALUES (p_board, p_writer, p_serial, v_state, v_base, v_now, v_takes);
        DELETE FROM swarmboard.receipts
        WHERE p_writer % 64 = 0 AND board = p_board AND time < v_now - 604800000000;
    END IF;
ELSE
    SELECT array_to_json(ARRAY[revision, floor, v_now, v_now, alarm, changes, work, releases, setup, holds]) INTO v_head FROM swarmboard.boards WHERE id = p_board;
END IF;
    
reply := format('["%s",%s,%s,%s,[%s]]', v_state, v_head, v_base, coalesce(v_time, v_now), v_taken);
IF v_topics > 0 THEN
    v_rows := pg_notify('swarmboard_' || p_board || '_1', v_head)::text;
    IF v_topics > 1 THEN
        IF v_topics & 2 > 0 THEN v_rows := pg_notify('swarmboard_' || p_board || '_2', v_head)::text; END IF;
        IF v_topics >= 4 THEN v_rows := pg_notify('swarmboard_' || p_board || '_4', v_head)::text; END IF;
    END IF;
END IF;
COMMIT;
IF v_topics > 0 OR p_resent OR (v_state = 'done' AND v_revision > p_known) THEN
    v_flushed := swarmboard.flush();
END IF;
END $$;
CREATE PROCEDURE swarmboard.apply_steps(IN p_board integer, IN p_writer bigint, IN p_serial bigint, IN p_known bigint, IN p_setup bigint, IN p_holds bigint, IN p_revisions integer, IN p_positions integer, IN p_one_agent boolean, IN p_resent boolean, IN p_oldest bigint, IN p_horizon bigint, IN p_topics integer, IN p_reopens boolean, IN p_soonest bigint, IN p_new_setup bigint, IN p_new_holds bigint, IN p_updated text[], IN p_events text[], IN p_takes text[], INOUT reply text)
    LANGUAGE plpgsql
    AS $$
DECLARE
    v_base bigint; v_now bigint; v_positions bigint; v_head text; v_count integer;
    v_rows text; v_flushed pg_lsn;
    v_revision bigint; v_time bigint; v_alarm bigint; v_soonest bigint; v_expires bigint;
    v_reopened bigint; v_topics integer := 0; v_state text; v_taken text; v_take text[];
    v_takes bigint[]; v_is_stale boolean; v_saves boolean;
BEGIN
    
IF current_setting('transaction_isolation') || current_setting('enable_sort')
    <> 'read committedoff'
THEN
    COMMIT;
    SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    PERFORM set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'off', true), set_config('enable_hashjoin', 'off', true), set_config('enable_mergejoin', 'off', true), set_config('enable_material', 'off', true), set_config('enable_memoize', 'off', true), set_config('enable_sort', 'off', true), set_config('jit', 'off', true), set_config('max_parallel_workers_per_gather', '0', true), set_config('plan_cache_mode', 'force_generic_plan', true);
END IF;
v_rows := set_config('synchronous_commit', 'off', true)
    || pg_advisory_xact_lock(1398231629, p_board)::text;
    
SELECT revision, revision + p_revisions, CASE WHEN manual_clock = 1 THEN time
    ELSE greatest(time, (date_part('epoch', clock_timestamp()) * 1e6)::bigint) END, alarm, positions, reopened, 'stale',
    floor > p_oldest OR (p_setup <> setup AND p_setup <> -1)
    OR (p_holds <> holds AND p_holds <> -1)
INTO v_base, v_revision, v_now, v_alarm, v_positions, v_reopened, v_state, v_is_stale
FROM swarmboard.boards WHERE id = p_board;
    <<writing>>
    BEGIN
        
IF p_resent OR v_base IS NULL OR v_base < p_known OR v_is_stale OR v_alarm <= v_now THEN
    IF v_base IS NULL THEN RETURN; END IF;
    EXIT writing WHEN v_base < p_known;
    -- The same batch has been here before, or a later one has, which makes this one void.
    IF p_resent AND p_serial <= (
        SELECT serial FROM swarmboard.receipts WHERE board = p_board AND writer = p_writer
    ) THEN
        
SELECT state, base, time, takes INTO v_state, v_base, v_time, v_takes
FROM swarmboard.receipts WHERE board = p_board AND writer = p_writer;
FOR i IN 1 .. coalesce(cardinality(v_takes), 0) LOOP
    SELECT coalesce(string_agg(format('[%s,%s,%s,%s,%s,%s,%s,%s,%s,%s,%s]', to_json(id), to_json(kind), priority,
    position, version, attempts, gate, coalesce(to_json(root), 'null'), created, context, detail), ','), '') INTO v_rows FROM swarmboard.task_rows
    WHERE board = p_board AND status || '' = 'RUNNING' AND claim = v_takes[i] AND id = ANY(ARRAY(
        SELECT task FROM swarmboard.log WHERE board = p_board AND revision = v_takes[i]
    ));
    v_taken := concat_ws(',', v_taken, '[' || v_rows || ']');
END LOOP;
        EXIT writing;
    END IF;
    -- A copy of a batch that was sent again may still be on its way, and must find a receipt.
    v_saves := p_resent;
    IF v_alarm <= least(v_now, p_horizon) THEN
        v_saves := true;
        v_alarm := coalesce((
SELECT min(expires) FROM (SELECT * FROM (SELECT expires FROM swarmboard.records WHERE board = p_board AND expires <= 9007199254740991 ORDER BY expires LIMIT 1) AS part UNION ALL SELECT * FROM (SELECT expires FROM swarmboard.task_rows WHERE (CASE WHEN attempts > 0 OR gate = 2 THEN 1 ELSE 0 END) = 0 AND board = p_board AND expires <= 9007199254740991 ORDER BY expires LIMIT 1) AS part UNION ALL SELECT * FROM (SELECT expires FROM swarmboard.task_rows WHERE (CASE WHEN attempts > 0 OR gate = 2 THEN 1 ELSE 0 END) = 1 AND board = p_board AND expires <= 9007199254740991 ORDER BY expires LIMIT 1) AS part) AS firsts
), 9007199254740991);
        IF v_alarm <= least(v_now, p_horizon) THEN
            v_state := 'overdue';
            EXIT writing;
        END IF;
    END IF;
    EXIT writing WHEN v_is_stale;
END IF;
        
    UPDATE swarmboard.task_rows t SET
        kind = n.kind, status = n.status, version = CASE WHEN n.version > 9007199254740992 THEN n.version - 9007199254740992 + v_base ELSE n.version END,
        claim = CASE WHEN n.claim > 9007199254740992 THEN n.claim - 9007199254740992 + v_base ELSE n.claim END, expires = CASE WHEN n.expires > 9007199254740992 THEN n.expires - 9007199254740992 + v_now
        WHEN n.expires > 0 THEN t.expires END, agent = n.agent,
        attempts = n.attempts, gate = n.gate, context = coalesce(n.context, t.context),
        result = n.result, detail = n.detail,
        updated = CASE WHEN n.version > 9007199254740992 THEN v_now ELSE t.updated END
    FROM (SELECT place, p_updated[place][1]::text AS id, p_updated[place][2]::text AS kind, p_updated[place][3]::text AS status, p_updated[place][4]::bigint AS version, p_updated[place][5]::bigint AS claim, p_updated[place][6]::bigint AS expires, p_updated[place][7]::text AS agent, p_updated[place][8]::int AS attempts, p_updated[place][9]::int AS gate, p_updated[place][10]::text AS context, p_updated[place][11]::text AS result, p_updated[place][12]::text AS detail, p_updated[place][13]::bigint AS expected FROM (SELECT generate_series(1, array_length(p_updated, 1)) AS place) AS places OFFSET 0) AS n
    WHERE t.ctid = (SELECT ctid FROM swarmboard.task_rows r WHERE r.board = p_board AND r.id = n.id) AND t.version = n.expected;
    GET DIAGNOSTICS v_count = ROW_COUNT;
        IF v_count < array_length(p_updated, 1) THEN
             ROLLBACK; reply := ''; RETURN;
        END IF;
    INSERT INTO swarmboard.log
        (board, revision, seq, type, key, task, agent, value, reason, reads, time, follows)
    SELECT p_board, v_base + revision, seq, type, key, task, agent, value, reason, reads, v_now,
        CASE WHEN p_one_agent AND (v_base + revision) % 16 BETWEEN 1 AND revision - 1
        THEN 1 END
    FROM (SELECT place, p_events[place][1]::int AS revision, p_events[place][2]::int AS seq, p_events[place][3]::text AS type, p_events[place][4]::text AS key, p_events[place][5]::text AS task, p_events[place][6]::text AS agent, p_events[place][7]::text AS value, p_events[place][8]::text AS reason, p_events[place][9]::text AS reads FROM (SELECT generate_series(1, array_length(p_events, 1)) AS place) AS places OFFSET 0) AS n;
        v_state := 'done';
        v_soonest := v_now + p_soonest;
        
FOREACH v_take SLICE 1 IN ARRAY p_takes LOOP
    v_expires := v_now + v_take[3]::bigint;
    IF v_take[8] IS NOT NULL THEN 
    WITH claimed AS (
        UPDATE swarmboard.task_rows SET status = 'RUNNING', version = v_revision + 1,
            claim = v_revision + 1, expires = v_expires, agent = v_take[4],
            attempts = attempts + 1, updated = v_now
        WHERE ctid = ANY(ARRAY(SELECT ctid FROM ((SELECT ctid, priority, position, gate FROM swarmboard.task_rows
        WHERE board = p_board AND status = 'PENDING' AND expires IS NULL AND kind = v_take[8] AND priority > 0 ORDER BY priority DESC, position) UNION ALL (SELECT ctid, priority, position, gate FROM swarmboard.task_rows
        WHERE board = p_board AND status = 'PENDING' AND expires IS NULL AND kind = v_take[8] AND priority = 0 AND position >= CASE WHEN v_reopened <= v_take[9]::bigint THEN v_take[10]::bigint ELSE 0 END ORDER BY priority DESC, position) UNION ALL (SELECT ctid, priority, position, gate FROM swarmboard.task_rows
        WHERE board = p_board AND status = 'PENDING' AND expires IS NULL AND kind = v_take[8] AND priority < 0 ORDER BY priority DESC, position) LIMIT v_take[2]::int) AS ready WHERE gate = 0))
        RETURNING id, format('[%s,%s,%s,%s,%s,%s,%s,%s,%s,%s,%s]', to_json(id), to_json(kind), priority,
    position, version, attempts, gate, coalesce(to_json(root), 'null'), created, context, detail) AS json
    ), logged AS (
        INSERT INTO swarmboard.log (board, revision, seq, type, task, agent, time)
        SELECT p_board, v_revision + 1, row_number() OVER () - 1, 'task.claimed', id, v_take[4],
            v_now
        FROM claimed
    )
    SELECT string_agg(json, ','), v_take[2]::int - count(*) INTO v_rows, v_count FROM claimed;
    ELSE 
    WITH claimed AS (
        UPDATE swarmboard.task_rows SET status = 'RUNNING', version = v_revision + 1,
            claim = v_revision + 1, expires = v_expires, agent = v_take[4],
            attempts = attempts + 1, updated = v_now
        WHERE ctid = ANY(ARRAY(SELECT ctid FROM (SELECT firsts.* FROM unnest(v_take[1]::text[]) AS wanted,
        LATERAL (SELECT ctid, priority, position, gate FROM swarmboard.task_rows
        WHERE board = p_board AND status = 'PENDING' AND expires IS NULL AND kind = wanted ORDER BY priority DESC, position LIMIT v_take[2]::int) AS firsts
        ORDER BY priority DESC, position LIMIT v_take[2]::int) AS ready WHERE gate = 0))
        RETURNING id, format('[%s,%s,%s,%s,%s,%s,%s,%s,%s,%s,%s]', to_json(id), to_json(kind), priority,
    position, version, attempts, gate, coalesce(to_json(root), 'null'), created, context, detail) AS json
    ), logged AS (
        INSERT INTO swarmboard.log (board, revision, seq, type, task, agent, time)
        SELECT p_board, v_revision + 1, row_number() OVER () - 1, 'task.claimed', id, v_take[4],
            v_now
        FROM claimed
    )
    SELECT string_agg(json, ','), v_take[2]::int - count(*) INTO v_rows, v_count FROM claimed;
    END IF;
    IF v_rows IS NULL THEN
        v_takes := v_takes || 0::bigint;
    ELSE
        v_revision := v_revision + 1;
        v_takes := v_takes || v_revision;
        v_soonest := least(v_soonest, v_expires);
        IF v_take[5] IS NOT NULL THEN
            v_expires := v_now + v_take[7]::bigint;
            v_soonest := least(v_soonest, v_expires);
            INSERT INTO swarmboard.records (board, space, key, version, value, expires, agent, time)
            VALUES (p_board, 'receipt', v_take[5], v_revision,
                v_take[6], v_expires, v_take[4], v_now)
            ON CONFLICT (board, space, key) DO UPDATE
    SET version = excluded.version, value = excluded.value, agent = excluded.agent, time = v_now, expires = v_expires;
        END IF;
    END IF;
    IF v_count > 0 THEN
        -- What is left of those that it picked is behind a gate.
        SELECT concat_ws(',', v_rows, string_agg(format('[%s,%s,%s,%s,%s,%s,%s,%s,%s,%s,%s]', to_json(id), to_json(kind), priority,
    position, version, attempts, gate, coalesce(to_json(root), 'null'), created, context, detail), ',')) INTO v_rows
        FROM swarmboard.task_rows
        WHERE ctid = ANY(ARRAY(SELECT ctid FROM (SELECT firsts.* FROM unnest(v_take[1]::text[]) AS wanted,
        LATERAL (SELECT ctid, priority, position, gate FROM swarmboard.task_rows
        WHERE board = p_board AND status = 'PENDING' AND expires IS NULL AND kind = wanted ORDER BY priority DESC, position LIMIT v_count) AS firsts
        ORDER BY priority DESC, position LIMIT v_count) AS gated));
    END IF;
    v_taken := concat_ws(',', v_taken, '[' || v_rows || ']');
END LOOP;
        v_topics := p_topics
            | CASE WHEN v_revision > v_base THEN 1 ELSE 0 END
            | CASE WHEN v_soonest < v_alarm THEN 2 ELSE 0 END;
    END writing;
    
IF v_topics > 0 OR v_saves THEN
    UPDATE swarmboard.boards SET time = v_now, alarm = least(v_alarm, v_soonest),
        revision = CASE WHEN v_topics > 0 THEN v_revision ELSE revision END,
        positions = positions + CASE WHEN v_topics > 0 THEN p_positions ELSE 0 END,
        changes = changes + (v_topics & 1),
        reopened = CASE WHEN p_reopens THEN changes + 1 ELSE reopened END,
        work = work + (v_topics & 2) / 2,
        releases = releases + v_topics / 4,
        setup = CASE WHEN p_new_setup > 0 THEN p_new_setup ELSE setup END,
        holds = CASE WHEN p_new_holds > 0 THEN p_new_holds ELSE holds END
    WHERE id = p_board RETURNING array_to_json(ARRAY[revision, floor, v_now, v_now, alarm, changes, work, releases, setup, holds]) INTO v_head;
    
    UPDATE swarmboard.receipts
    SET serial = p_serial, state = v_state, base = v_base, time = v_now, takes = v_takes
    WHERE board = p_board AND writer = p_writer AND serial < p_serial;
    IF NOT FOUND THEN
        -- This fails, and so undoes the batch, if it is a first copy that has been overtaken.
        INSERT INTO swarmboard.receipts
        VALUES (p_board, p_writer, p_serial, v_state, v_base, v_now, v_takes);
        DELETE FROM swarmboard.receipts
        WHERE p_writer % 64 = 0 AND board = p_board AND time < v_now - 604800000000;
    END IF;
ELSE
    SELECT array_to_json(ARRAY[revision, floor, v_now, v_now, alarm, changes, work, releases, setup, holds]) INTO v_head FROM swarmboard.boards WHERE id = p_board;
END IF;
    
reply := format('["%s",%s,%s,%s,[%s]]', v_state, v_head, v_base, coalesce(v_time, v_now), v_taken);
IF v_topics > 0 THEN
    v_rows := pg_notify('swarmboard_' || p_board || '_1', v_head)::text;
    IF v_topics > 1 THEN
        IF v_topics & 2 > 0 THEN v_rows := pg_notify('swarmboard_' || p_board || '_2', v_head)::text; END IF;
        IF v_topics >= 4 THEN v_rows := pg_notify('swarmboard_' || p_board || '_4', v_head)::text; END IF;
    END IF;
END IF;
COMMIT;
IF v_topics > 0 OR p_resent OR (v_state = 'done' AND v_revision > p_known) THEN
    v_flushed := swarmboard.flush();
END IF;
END $$;
CREATE FUNCTION swarmboard.as_jsonb(text) RETURNS jsonb
    LANGUAGE sql IMMUTABLE
    AS $_$
    SELECT regexp_replace($1, '(?<!\\)((?:\\\\)*)\\u0000', '\1\\ufffd', 'g')::jsonb
$_$;
CREATE PROCEDURE swarmboard.create_many(IN p_board integer, IN p_writer bigint, IN p_serial bigint, IN p_known bigint, IN p_setup bigint, IN p_holds bigint, IN p_revisions integer, IN p_positions integer, IN p_one_agent boolean, IN p_guards text[], IN p_records text[], IN p_events text[], INOUT reply text)
    LANGUAGE plpgsql
    AS $$
DECLARE
    v_base bigint; v_now bigint; v_positions bigint; v_head text; v_count integer;
    v_rows text; v_flushed pg_lsn; v_has_rung boolean;
BEGIN
    
IF current_setting('transaction_isolation') || current_setting('enable_sort')
    <> 'read committedoff'
THEN
    COMMIT;
    SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    PERFORM set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'off', true), set_config('enable_hashjoin', 'off', true), set_config('enable_mergejoin', 'off', true), set_config('enable_material', 'off', true), set_config('enable_memoize', 'off', true), set_config('enable_sort', 'off', true), set_config('jit', 'off', true), set_config('max_parallel_workers_per_gather', '0', true), set_config('plan_cache_mode', 'force_generic_plan', true);
END IF;
v_rows := set_config('synchronous_commit', 'off', true)
    || pg_advisory_xact_lock(1398231629, p_board)::text;
    <<writing>>
    BEGIN
        UPDATE swarmboard.boards
        SET revision = revision + p_revisions, time = CASE WHEN manual_clock = 1 THEN time
    ELSE greatest(time, (date_part('epoch', clock_timestamp()) * 1e6)::bigint) END, changes = changes + 1
            
        WHERE id = p_board AND revision >= p_known AND NOT ((p_setup <> setup AND p_setup <> -1)
    OR (p_holds <> holds AND p_holds <> -1))
        RETURNING revision - p_revisions, time, alarm <= time, array_to_json(ARRAY[revision, floor, time, time, alarm, changes, work, releases, setup, holds]),
            positions - p_positions
        INTO v_base, v_now, v_has_rung, v_head, v_positions;
        IF v_has_rung IS NOT FALSE THEN ROLLBACK; RETURN; END IF;
        
    PERFORM FROM (SELECT place, p_guards[place][1]::text AS space, p_guards[place][2]::text AS key, p_guards[place][3]::bigint AS low, p_guards[place][4]::bigint AS high FROM (SELECT generate_series(1, array_length(p_guards, 1)) AS place) AS places OFFSET 0) AS n, LATERAL (
        SELECT coalesce(CASE WHEN n.space = 'task'
            THEN (SELECT version FROM swarmboard.task_rows t
                WHERE t.board = p_board AND t.id = n.key)
            ELSE (SELECT CASE WHEN value IS NULL THEN -version ELSE version END
                FROM swarmboard.records r WHERE r.board = p_board AND r.space = n.space AND r.key = n.key)
        END, 0) AS state OFFSET 0
    ) AS stored WHERE state < n.low OR state > n.high LIMIT 1;
    EXIT writing WHEN FOUND;
    INSERT INTO swarmboard.records (board, space, key, version, value, expires, agent, time)
    SELECT p_board, space, key, CASE WHEN version > 9007199254740992 THEN version - 9007199254740992 + v_base ELSE version END, value, expires - 9007199254740992 + v_now, agent, v_now
    FROM (SELECT place, p_records[place][1]::text AS space, p_records[place][2]::text AS key, p_records[place][3]::bigint AS version, p_records[place][4]::text AS value, p_records[place][5]::bigint AS expires, p_records[place][6]::text AS agent FROM (SELECT generate_series(1, array_length(p_records, 1)) AS place) AS places OFFSET 0) AS n ON CONFLICT (board, space, key) DO UPDATE
    SET version = excluded.version, value = excluded.value, agent = excluded.agent, time = v_now, expires = excluded.expires;
    INSERT INTO swarmboard.log
        (board, revision, seq, type, key, task, agent, value, reason, reads, time, follows)
    SELECT p_board, v_base + revision, seq, type, key, task, agent, value, reason, reads, v_now,
        CASE WHEN p_one_agent AND (v_base + revision) % 16 BETWEEN 1 AND revision - 1
        THEN 1 END
    FROM (SELECT place, p_events[place][1]::int AS revision, p_events[place][2]::int AS seq, p_events[place][3]::text AS type, p_events[place][4]::text AS key, p_events[place][5]::text AS task, p_events[place][6]::text AS agent, p_events[place][7]::text AS value, p_events[place][8]::text AS reason, p_events[place][9]::text AS reads FROM (SELECT generate_series(1, array_length(p_events, 1)) AS place) AS places OFFSET 0) AS n;
        
    UPDATE swarmboard.receipts
    SET serial = p_serial, state = 'done', base = v_base, time = v_now, takes = NULL
    WHERE board = p_board AND writer = p_writer AND serial < p_serial;
    IF NOT FOUND THEN
        -- This fails, and so undoes the batch, if it is a first copy that has been overtaken.
        INSERT INTO swarmboard.receipts
        VALUES (p_board, p_writer, p_serial, 'done', v_base, v_now, NULL);
        DELETE FROM swarmboard.receipts
        WHERE p_writer % 64 = 0 AND board = p_board AND time < v_now - 604800000000;
    END IF;
        reply := format('["done",%s,%s,%s,[]]', v_head, v_base, v_now)
            || pg_notify('swarmboard_' || p_board || '_1', v_head)::text;
        COMMIT;
        v_flushed := swarmboard.flush();
        RETURN;
    END writing;
    ROLLBACK;
    SELECT format('["stale",%s,0,0,[]]', array_to_json(ARRAY[revision, floor, v_now, v_now, alarm, changes, work, releases, setup, holds])) INTO reply
    FROM swarmboard.boards WHERE id = p_board;
END $$;
CREATE PROCEDURE swarmboard.create_one(IN p_board integer, IN p_writer bigint, IN p_serial bigint, IN p_known bigint, IN p_setup bigint, IN p_holds bigint, IN p_revisions integer, IN p_positions integer, IN p_one_agent boolean, IN p_guards_space text, IN p_guards_key text, IN p_guards_low bigint, IN p_guards_high bigint, IN p_records_space text, IN p_records_key text, IN p_records_version bigint, IN p_records_value text, IN p_records_expires bigint, IN p_records_agent text, IN p_events_revision integer, IN p_events_seq integer, IN p_events_type text, IN p_events_key text, IN p_events_task text, IN p_events_agent text, IN p_events_value text, IN p_events_reason text, IN p_events_reads text, INOUT reply text)
    LANGUAGE plpgsql
    AS $$
DECLARE
    v_base bigint; v_now bigint; v_positions bigint; v_head text; v_count integer;
    v_rows text; v_flushed pg_lsn; v_has_rung boolean;
BEGIN
    
IF current_setting('transaction_isolation') || current_setting('enable_sort')
    <> 'read committedoff'
THEN
    COMMIT;
    SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    PERFORM set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'off', true), set_config('enable_hashjoin', 'off', true), set_config('enable_mergejoin', 'off', true), set_config('enable_material', 'off', true), set_config('enable_memoize', 'off', true), set_config('enable_sort', 'off', true), set_config('jit', 'off', true), set_config('max_parallel_workers_per_gather', '0', true), set_config('plan_cache_mode', 'force_generic_plan', true);
END IF;
v_rows := set_config('synchronous_commit', 'off', true)
    || pg_advisory_xact_lock(1398231629, p_board)::text;
    <<writing>>
    BEGIN
        UPDATE swarmboard.boards
        SET revision = revision + p_revisions, time = CASE WHEN manual_clock = 1 THEN time
    ELSE greatest(time, (date_part('epoch', clock_timestamp()) * 1e6)::bigint) END, changes = changes + 1
            
        WHERE id = p_board AND revision >= p_known AND NOT ((p_setup <> setup AND p_setup <> -1)
    OR (p_holds <> holds AND p_holds <> -1))
        RETURNING revision - p_revisions, time, alarm <= time, array_to_json(ARRAY[revision, floor, time, time, alarm, changes, work, releases, setup, holds]),
            positions - p_positions
        INTO v_base, v_now, v_has_rung, v_head, v_positions;
        IF v_has_rung IS NOT FALSE THEN ROLLBACK; RETURN; END IF;
        
    PERFORM FROM (SELECT 1 AS place, p_guards_space AS space, p_guards_key AS key, p_guards_low AS low, p_guards_high AS high) AS n, LATERAL (
        SELECT coalesce(CASE WHEN n.space = 'task'
            THEN (SELECT version FROM swarmboard.task_rows t
                WHERE t.board = p_board AND t.id = n.key)
            ELSE (SELECT CASE WHEN value IS NULL THEN -version ELSE version END
                FROM swarmboard.records r WHERE r.board = p_board AND r.space = n.space AND r.key = n.key)
        END, 0) AS state OFFSET 0
    ) AS stored WHERE state < n.low OR state > n.high LIMIT 1;
    EXIT writing WHEN FOUND;
    INSERT INTO swarmboard.records (board, space, key, version, value, expires, agent, time)
    SELECT p_board, space, key, CASE WHEN version > 9007199254740992 THEN version - 9007199254740992 + v_base ELSE version END, value, expires - 9007199254740992 + v_now, agent, v_now
    FROM (SELECT 1 AS place, p_records_space AS space, p_records_key AS key, p_records_version AS version, p_records_value AS value, p_records_expires AS expires, p_records_agent AS agent) AS n ON CONFLICT (board, space, key) DO UPDATE
    SET version = excluded.version, value = excluded.value, agent = excluded.agent, time = v_now, expires = excluded.expires;
    INSERT INTO swarmboard.log
        (board, revision, seq, type, key, task, agent, value, reason, reads, time, follows)
    SELECT p_board, v_base + revision, seq, type, key, task, agent, value, reason, reads, v_now,
        CASE WHEN p_one_agent AND (v_base + revision) % 16 BETWEEN 1 AND revision - 1
        THEN 1 END
    FROM (SELECT 1 AS place, p_events_revision AS revision, p_events_seq AS seq, p_events_type AS type, p_events_key AS key, p_events_task AS task, p_events_agent AS agent, p_events_value AS value, p_events_reason AS reason, p_events_reads AS reads) AS n;
        
    UPDATE swarmboard.receipts
    SET serial = p_serial, state = 'done', base = v_base, time = v_now, takes = NULL
    WHERE board = p_board AND writer = p_writer AND serial < p_serial;
    IF NOT FOUND THEN
        -- This fails, and so undoes the batch, if it is a first copy that has been overtaken.
        INSERT INTO swarmboard.receipts
        VALUES (p_board, p_writer, p_serial, 'done', v_base, v_now, NULL);
        DELETE FROM swarmboard.receipts
        WHERE p_writer % 64 = 0 AND board = p_board AND time < v_now - 604800000000;
    END IF;
        reply := format('["done",%s,%s,%s,[]]', v_head, v_base, v_now)
            || pg_notify('swarmboard_' || p_board || '_1', v_head)::text;
        COMMIT;
        v_flushed := swarmboard.flush();
        RETURN;
    END writing;
    ROLLBACK;
    SELECT format('["stale",%s,0,0,[]]', array_to_json(ARRAY[revision, floor, v_now, v_now, alarm, changes, work, releases, setup, holds])) INTO reply
    FROM swarmboard.boards WHERE id = p_board;
END $$;
CREATE PROCEDURE swarmboard.finish_many(IN p_board integer, IN p_writer bigint, IN p_serial bigint, IN p_known bigint, IN p_setup bigint, IN p_holds bigint, IN p_revisions integer, IN p_positions integer, IN p_one_agent boolean, IN p_updated text[], IN p_events text[], INOUT reply text)
    LANGUAGE plpgsql
    AS $$
DECLARE
    v_base bigint; v_now bigint; v_positions bigint; v_head text; v_count integer;
    v_rows text; v_flushed pg_lsn; v_has_rung boolean;
BEGIN
    
IF current_setting('transaction_isolation') || current_setting('enable_sort')
    <> 'read committedoff'
THEN
    COMMIT;
    SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    PERFORM set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'off', true), set_config('enable_hashjoin', 'off', true), set_config('enable_mergejoin', 'off', true), set_config('enable_material', 'off', true), set_config('enable_memoize', 'off', true), set_config('enable_sort', 'off', true), set_config('jit', 'off', true), set_config('max_parallel_workers_per_gather', '0', true), set_config('plan_cache_mode', 'force_generic_plan', true);
END IF;
v_rows := set_config('synchronous_commit', 'off', true)
    || pg_advisory_xact_lock(1398231629, p_board)::text;
    <<writing>>
    BEGIN
        UPDATE swarmboard.boards
        SET revision = revision + p_revisions, time = CASE WHEN manual_clock = 1 THEN time
    ELSE greatest(time, (date_part('epoch', clock_timestamp()) * 1e6)::bigint) END, changes = changes + 1
            
        WHERE id = p_board AND revision >= p_known AND NOT ((p_setup <> setup AND p_setup <> -1)
    OR (p_holds <> holds AND p_holds <> -1))
        RETURNING revision - p_revisions, time, alarm <= time, array_to_json(ARRAY[revision, floor, time, time, alarm, changes, work, releases, setup, holds]),
            positions - p_positions
        INTO v_base, v_now, v_has_rung, v_head, v_positions;
        IF v_has_rung IS NOT FALSE THEN ROLLBACK; RETURN; END IF;
        
    UPDATE swarmboard.task_rows t SET
        kind = n.kind, status = n.status, version = CASE WHEN n.version > 9007199254740992 THEN n.version - 9007199254740992 + v_base ELSE n.version END,
        claim = CASE WHEN n.claim > 9007199254740992 THEN n.claim - 9007199254740992 + v_base ELSE n.claim END, expires = CASE WHEN n.expires > 9007199254740992 THEN n.expires - 9007199254740992 + v_now
        WHEN n.expires > 0 THEN t.expires END, agent = n.agent,
        attempts = n.attempts, gate = n.gate, context = coalesce(n.context, t.context),
        result = n.result, detail = n.detail,
        updated = CASE WHEN n.version > 9007199254740992 THEN v_now ELSE t.updated END
    FROM (SELECT place, p_updated[place][1]::text AS id, p_updated[place][2]::text AS kind, p_updated[place][3]::text AS status, p_updated[place][4]::bigint AS version, p_updated[place][5]::bigint AS claim, p_updated[place][6]::bigint AS expires, p_updated[place][7]::text AS agent, p_updated[place][8]::int AS attempts, p_updated[place][9]::int AS gate, p_updated[place][10]::text AS context, p_updated[place][11]::text AS result, p_updated[place][12]::text AS detail, p_updated[place][13]::bigint AS expected FROM (SELECT generate_series(1, array_length(p_updated, 1)) AS place) AS places OFFSET 0) AS n
    WHERE t.ctid = (SELECT ctid FROM swarmboard.task_rows r WHERE r.board = p_board AND r.id = n.id) AND t.version = n.expected;
    GET DIAGNOSTICS v_count = ROW_COUNT;
        IF v_count < array_length(p_updated, 1) THEN
             ROLLBACK; reply := ''; RETURN;
        END IF;
    INSERT INTO swarmboard.log
        (board, revision, seq, type, key, task, agent, value, reason, reads, time, follows)
    SELECT p_board, v_base + revision, seq, type, key, task, agent, value, reason, reads, v_now,
        CASE WHEN p_one_agent AND (v_base + revision) % 16 BETWEEN 1 AND revision - 1
        THEN 1 END
    FROM (SELECT place, p_events[place][1]::int AS revision, p_events[place][2]::int AS seq, p_events[place][3]::text AS type, p_events[place][4]::text AS key, p_events[place][5]::text AS task, p_events[place][6]::text AS agent, p_events[place][7]::text AS value, p_events[place][8]::text AS reason, p_events[place][9]::text AS reads FROM (SELECT generate_series(1, array_length(p_events, 1)) AS place) AS places OFFSET 0) AS n;
        
    UPDATE swarmboard.receipts
    SET serial = p_serial, state = 'done', base = v_base, time = v_now, takes = NULL
    WHERE board = p_board AND writer = p_writer AND serial < p_serial;
    IF NOT FOUND THEN
        -- This fails, and so undoes the batch, if it is a first copy that has been overtaken.
        INSERT INTO swarmboard.receipts
        VALUES (p_board, p_writer, p_serial, 'done', v_base, v_now, NULL);
        DELETE FROM swarmboard.receipts
        WHERE p_writer % 64 = 0 AND board = p_board AND time < v_now - 604800000000;
    END IF;
        reply := format('["done",%s,%s,%s,[]]', v_head, v_base, v_now)
            || pg_notify('swarmboard_' || p_board || '_1', v_head)::text;
        COMMIT;
        v_flushed := swarmboard.flush();
        RETURN;
    END writing;
    ROLLBACK;
    SELECT format('["stale",%s,0,0,[]]', array_to_json(ARRAY[revision, floor, v_now, v_now, alarm, changes, work, releases, setup, holds])) INTO reply
    FROM swarmboard.boards WHERE id = p_board;
END $$;
CREATE PROCEDURE swarmboard.finish_one(IN p_board integer, IN p_writer bigint, IN p_serial bigint, IN p_known bigint, IN p_setup bigint, IN p_holds bigint, IN p_revisions integer, IN p_positions integer, IN p_one_agent boolean, IN p_updated_id text, IN p_updated_kind text, IN p_updated_status text, IN p_updated_version bigint, IN p_updated_claim bigint, IN p_updated_expires bigint, IN p_updated_agent text, IN p_updated_attempts integer, IN p_updated_gate integer, IN p_updated_context text, IN p_updated_result text, IN p_updated_detail text, IN p_updated_expected bigint, IN p_events_revision integer, IN p_events_seq integer, IN p_events_type text, IN p_events_key text, IN p_events_task text, IN p_events_agent text, IN p_events_value text, IN p_events_reason text, IN p_events_reads text, INOUT reply text)
    LANGUAGE plpgsql
    AS $$
DECLARE
    v_base bigint; v_now bigint; v_positions bigint; v_head text; v_count integer;
    v_rows text; v_flushed pg_lsn; v_has_rung boolean;
BEGIN
    
IF current_setting('transaction_isolation') || current_setting('enable_sort')
    <> 'read committedoff'
THEN
    COMMIT;
    SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    PERFORM set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'off', true), set_config('enable_hashjoin', 'off', true), set_config('enable_mergejoin', 'off', true), set_config('enable_material', 'off', true), set_config('enable_memoize', 'off', true), set_config('enable_sort', 'off', true), set_config('jit', 'off', true), set_config('max_parallel_workers_per_gather', '0', true), set_config('plan_cache_mode', 'force_generic_plan', true);
END IF;
v_rows := set_config('synchronous_commit', 'off', true)
    || pg_advisory_xact_lock(1398231629, p_board)::text;
    <<writing>>
    BEGIN
        UPDATE swarmboard.boards
        SET revision = revision + p_revisions, time = CASE WHEN manual_clock = 1 THEN time
    ELSE greatest(time, (date_part('epoch', clock_timestamp()) * 1e6)::bigint) END, changes = changes + 1
            
        WHERE id = p_board AND revision >= p_known AND NOT ((p_setup <> setup AND p_setup <> -1)
    OR (p_holds <> holds AND p_holds <> -1))
        RETURNING revision - p_revisions, time, alarm <= time, array_to_json(ARRAY[revision, floor, time, time, alarm, changes, work, releases, setup, holds]),
            positions - p_positions
        INTO v_base, v_now, v_has_rung, v_head, v_positions;
        IF v_has_rung IS NOT FALSE THEN ROLLBACK; RETURN; END IF;
        
    UPDATE swarmboard.task_rows t SET
        kind = n.kind, status = n.status, version = CASE WHEN n.version > 9007199254740992 THEN n.version - 9007199254740992 + v_base ELSE n.version END,
        claim = CASE WHEN n.claim > 9007199254740992 THEN n.claim - 9007199254740992 + v_base ELSE n.claim END, expires = CASE WHEN n.expires > 9007199254740992 THEN n.expires - 9007199254740992 + v_now
        WHEN n.expires > 0 THEN t.expires END, agent = n.agent,
        attempts = n.attempts, gate = n.gate, context = coalesce(n.context, t.context),
        result = n.result, detail = n.detail,
        updated = CASE WHEN n.version > 9007199254740992 THEN v_now ELSE t.updated END
    FROM (SELECT 1 AS place, p_updated_id AS id, p_updated_kind AS kind, p_updated_status AS status, p_updated_version AS version, p_updated_claim AS claim, p_updated_expires AS expires, p_updated_agent AS agent, p_updated_attempts AS attempts, p_updated_gate AS gate, p_updated_context AS context, p_updated_result AS result, p_updated_detail AS detail, p_updated_expected AS expected) AS n
    WHERE t.board = p_board AND t.id = n.id AND t.version = n.expected;
    EXIT writing WHEN NOT FOUND;
    INSERT INTO swarmboard.log
        (board, revision, seq, type, key, task, agent, value, reason, reads, time, follows)
    SELECT p_board, v_base + revision, seq, type, key, task, agent, value, reason, reads, v_now,
        CASE WHEN p_one_agent AND (v_base + revision) % 16 BETWEEN 1 AND revision - 1
        THEN 1 END
    FROM (SELECT 1 AS place, p_events_revision AS revision, p_events_seq AS seq, p_events_type AS type, p_events_key AS key, p_events_task AS task, p_events_agent AS agent, p_events_value AS value, p_events_reason AS reason, p_events_reads AS reads) AS n;
        
    UPDATE swarmboard.receipts
    SET serial = p_serial, state = 'done', base = v_base, time = v_now, takes = NULL
    WHERE board = p_board AND writer = p_writer AND serial < p_serial;
    IF NOT FOUND THEN
        -- This fails, and so undoes the batch, if it is a first copy that has been overtaken.
        INSERT INTO swarmboard.receipts
        VALUES (p_board, p_writer, p_serial, 'done', v_base, v_now, NULL);
        DELETE FROM swarmboard.receipts
        WHERE p_writer % 64 = 0 AND board = p_board AND time < v_now - 604800000000;
    END IF;
        reply := format('["done",%s,%s,%s,[]]', v_head, v_base, v_now)
            || pg_notify('swarmboard_' || p_board || '_1', v_head)::text;
        COMMIT;
        v_flushed := swarmboard.flush();
        RETURN;
    END writing;
    ROLLBACK;
    SELECT format('["stale",%s,0,0,[]]', array_to_json(ARRAY[revision, floor, v_now, v_now, alarm, changes, work, releases, setup, holds])) INTO reply
    FROM swarmboard.boards WHERE id = p_board;
END $$;
CREATE FUNCTION swarmboard.flush() RETURNS pg_lsn
    LANGUAGE sql
    AS $$
    SELECT pg_logical_emit_message(true, 'swarmboard', CASE
        WHEN current_setting('synchronous_commit') = 'off'
        THEN set_config('synchronous_commit', 'on', true) ELSE '' END)
$$;
CREATE PROCEDURE swarmboard.post_many(IN p_board integer, IN p_writer bigint, IN p_serial bigint, IN p_known bigint, IN p_setup bigint, IN p_holds bigint, IN p_revisions integer, IN p_positions integer, IN p_one_agent boolean, IN p_runs text[], IN p_members text[], INOUT reply text)
    LANGUAGE plpgsql
    AS $$
DECLARE
    v_base bigint; v_now bigint; v_positions bigint; v_head text; v_count integer;
    v_rows text; v_flushed pg_lsn; v_has_rung boolean;
BEGIN
    
IF current_setting('transaction_isolation') || current_setting('enable_sort')
    <> 'read committedoff'
THEN
    COMMIT;
    SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    PERFORM set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'off', true), set_config('enable_hashjoin', 'off', true), set_config('enable_mergejoin', 'off', true), set_config('enable_material', 'off', true), set_config('enable_memoize', 'off', true), set_config('enable_sort', 'off', true), set_config('jit', 'off', true), set_config('max_parallel_workers_per_gather', '0', true), set_config('plan_cache_mode', 'force_generic_plan', true);
END IF;
v_rows := set_config('synchronous_commit', 'off', true)
    || pg_advisory_xact_lock(1398231629, p_board)::text;
    <<writing>>
    BEGIN
        UPDATE swarmboard.boards
        SET revision = revision + p_revisions, time = CASE WHEN manual_clock = 1 THEN time
    ELSE greatest(time, (date_part('epoch', clock_timestamp()) * 1e6)::bigint) END, changes = changes + 1
            , positions = positions + p_positions, work = work + 1
        WHERE id = p_board AND revision >= p_known AND NOT ((p_setup <> setup AND p_setup <> -1)
    OR (p_holds <> holds AND p_holds <> -1))
        RETURNING revision - p_revisions, time, alarm <= time, array_to_json(ARRAY[revision, floor, time, time, alarm, changes, work, releases, setup, holds]),
            positions - p_positions
        INTO v_base, v_now, v_has_rung, v_head, v_positions;
        IF v_has_rung IS NOT FALSE THEN ROLLBACK; RETURN; END IF;
        
    INSERT INTO swarmboard.task_rows (board, id, kind, status, priority, position, version, expires,
        attempts, gate, root, context, detail, created, updated, posted, posted_seq)
    SELECT p_board, id, kind, 'PENDING', priority, v_positions + position + seq, v_base + revision,
        expires - 9007199254740992 + v_now, 0, gate, root, context, detail, v_now, v_now,
        v_base + revision, seq
    FROM (SELECT *, member - first AS seq, p_members[2 * member - 1] AS id,
            p_members[2 * member] AS context
        FROM (SELECT *, generate_series(first, last) AS member FROM (SELECT place, p_runs[place][1]::int AS revision, p_runs[place][2]::text AS kind, p_runs[place][3]::int AS priority, p_runs[place][4]::int AS position, p_runs[place][5]::bigint AS expires, p_runs[place][6]::int AS gate, p_runs[place][7]::text AS root, p_runs[place][8]::text AS detail, p_runs[place][9]::text AS agent, p_runs[place][10]::text AS value, p_runs[place][11]::text AS reason, p_runs[place][12]::int AS first, p_runs[place][13]::int AS last FROM (SELECT generate_series(1, array_length(p_runs, 1)) AS place) AS places OFFSET 0) AS n) AS n) AS n;
    INSERT INTO swarmboard.log
        (board, revision, seq, type, task, agent, value, reason, time, in_run)
    SELECT p_board, v_base + revision, seq, 'task.posted', id, agent,
        concat(value, context, '}'), reason, v_now, 1
    FROM (SELECT *, member - first AS seq, p_members[2 * member - 1] AS id,
            p_members[2 * member] AS context
        FROM (SELECT *, generate_series(first, last) AS member FROM (SELECT place, p_runs[place][1]::int AS revision, p_runs[place][2]::text AS kind, p_runs[place][3]::int AS priority, p_runs[place][4]::int AS position, p_runs[place][5]::bigint AS expires, p_runs[place][6]::int AS gate, p_runs[place][7]::text AS root, p_runs[place][8]::text AS detail, p_runs[place][9]::text AS agent, p_runs[place][10]::text AS value, p_runs[place][11]::text AS reason, p_runs[place][12]::int AS first, p_runs[place][13]::int AS last FROM (SELECT generate_series(1, array_length(p_runs, 1)) AS place) AS places OFFSET 0) AS n) AS n) AS n;
        
    UPDATE swarmboard.receipts
    SET serial = p_serial, state = 'done', base = v_base, time = v_now, takes = NULL
    WHERE board = p_board AND writer = p_writer AND serial < p_serial;
    IF NOT FOUND THEN
        -- This fails, and so undoes the batch, if it is a first copy that has been overtaken.
        INSERT INTO swarmboard.receipts
        VALUES (p_board, p_writer, p_serial, 'done', v_base, v_now, NULL);
        DELETE FROM swarmboard.receipts
        WHERE p_writer % 64 = 0 AND board = p_board AND time < v_now - 604800000000;
    END IF;
        reply := format('["done",%s,%s,%s,[]]', v_head, v_base, v_now)
            || pg_notify('swarmboard_' || p_board || '_1', v_head)::text || pg_notify('swarmboard_' || p_board || '_2', v_head)::text;
        COMMIT;
        v_flushed := swarmboard.flush();
        RETURN;
    END writing;
    ROLLBACK;
    SELECT format('["stale",%s,0,0,[]]', array_to_json(ARRAY[revision, floor, v_now, v_now, alarm, changes, work, releases, setup, holds])) INTO reply
    FROM swarmboard.boards WHERE id = p_board;
END $$;
CREATE PROCEDURE swarmboard.post_one(IN p_board integer, IN p_writer bigint, IN p_serial bigint, IN p_known bigint, IN p_setup bigint, IN p_holds bigint, IN p_revisions integer, IN p_positions integer, IN p_one_agent boolean, IN p_runs_revision integer, IN p_runs_kind text, IN p_runs_priority integer, IN p_runs_position integer, IN p_runs_expires bigint, IN p_runs_gate integer, IN p_runs_root text, IN p_runs_detail text, IN p_runs_agent text, IN p_runs_value text, IN p_runs_reason text, IN p_runs_first integer, IN p_runs_last integer, IN p_members_id text, IN p_members_context text, INOUT reply text)
    LANGUAGE plpgsql
    AS $$
DECLARE
    v_base bigint; v_now bigint; v_positions bigint; v_head text; v_count integer;
    v_rows text; v_flushed pg_lsn; v_has_rung boolean;
BEGIN
    
IF current_setting('transaction_isolation') || current_setting('enable_sort')
    <> 'read committedoff'
THEN
    COMMIT;
    SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    PERFORM set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'off', true), set_config('enable_hashjoin', 'off', true), set_config('enable_mergejoin', 'off', true), set_config('enable_material', 'off', true), set_config('enable_memoize', 'off', true), set_config('enable_sort', 'off', true), set_config('jit', 'off', true), set_config('max_parallel_workers_per_gather', '0', true), set_config('plan_cache_mode', 'force_generic_plan', true);
END IF;
v_rows := set_config('synchronous_commit', 'off', true)
    || pg_advisory_xact_lock(1398231629, p_board)::text;
    <<writing>>
    BEGIN
        UPDATE swarmboard.boards
        SET revision = revision + p_revisions, time = CASE WHEN manual_clock = 1 THEN time
    ELSE greatest(time, (date_part('epoch', clock_timestamp()) * 1e6)::bigint) END, changes = changes + 1
            , positions = positions + p_positions, work = work + 1
        WHERE id = p_board AND revision >= p_known AND NOT ((p_setup <> setup AND p_setup <> -1)
    OR (p_holds <> holds AND p_holds <> -1))
        RETURNING revision - p_revisions, time, alarm <= time, array_to_json(ARRAY[revision, floor, time, time, alarm, changes, work, releases, setup, holds]),
            positions - p_positions
        INTO v_base, v_now, v_has_rung, v_head, v_positions;
        IF v_has_rung IS NOT FALSE THEN ROLLBACK; RETURN; END IF;
        
    INSERT INTO swarmboard.task_rows (board, id, kind, status, priority, position, version, expires,
        attempts, gate, root, context, detail, created, updated, posted, posted_seq)
    SELECT p_board, id, kind, 'PENDING', priority, v_positions + position + seq, v_base + revision,
        expires - 9007199254740992 + v_now, 0, gate, root, context, detail, v_now, v_now,
        v_base + revision, seq
    FROM (SELECT *, 0 AS seq, p_members_id AS id, p_members_context AS context FROM (SELECT 1 AS place, p_runs_revision AS revision, p_runs_kind AS kind, p_runs_priority AS priority, p_runs_position AS position, p_runs_expires AS expires, p_runs_gate AS gate, p_runs_root AS root, p_runs_detail AS detail, p_runs_agent AS agent, p_runs_value AS value, p_runs_reason AS reason, p_runs_first AS first, p_runs_last AS last) AS n) AS n;
    INSERT INTO swarmboard.log
        (board, revision, seq, type, task, agent, value, reason, time, in_run)
    SELECT p_board, v_base + revision, seq, 'task.posted', id, agent,
        concat(value, context, '}'), reason, v_now, 1
    FROM (SELECT *, 0 AS seq, p_members_id AS id, p_members_context AS context FROM (SELECT 1 AS place, p_runs_revision AS revision, p_runs_kind AS kind, p_runs_priority AS priority, p_runs_position AS position, p_runs_expires AS expires, p_runs_gate AS gate, p_runs_root AS root, p_runs_detail AS detail, p_runs_agent AS agent, p_runs_value AS value, p_runs_reason AS reason, p_runs_first AS first, p_runs_last AS last) AS n) AS n;
        
    UPDATE swarmboard.receipts
    SET serial = p_serial, state = 'done', base = v_base, time = v_now, takes = NULL
    WHERE board = p_board AND writer = p_writer AND serial < p_serial;
    IF NOT FOUND THEN
        -- This fails, and so undoes the batch, if it is a first copy that has been overtaken.
        INSERT INTO swarmboard.receipts
        VALUES (p_board, p_writer, p_serial, 'done', v_base, v_now, NULL);
        DELETE FROM swarmboard.receipts
        WHERE p_writer % 64 = 0 AND board = p_board AND time < v_now - 604800000000;
    END IF;
        reply := format('["done",%s,%s,%s,[]]', v_head, v_base, v_now)
            || pg_notify('swarmboard_' || p_board || '_1', v_head)::text || pg_notify('swarmboard_' || p_board || '_2', v_head)::text;
        COMMIT;
        v_flushed := swarmboard.flush();
        RETURN;
    END writing;
    ROLLBACK;
    SELECT format('["stale",%s,0,0,[]]', array_to_json(ARRAY[revision, floor, v_now, v_now, alarm, changes, work, releases, setup, holds])) INTO reply
    FROM swarmboard.boards WHERE id = p_board;
END $$;
CREATE PROCEDURE swarmboard.put_many(IN p_board integer, IN p_writer bigint, IN p_serial bigint, IN p_known bigint, IN p_setup bigint, IN p_holds bigint, IN p_revisions integer, IN p_positions integer, IN p_one_agent boolean, IN p_puts text[], INOUT reply text)
    LANGUAGE plpgsql
    AS $$
DECLARE
    v_base bigint; v_now bigint; v_positions bigint; v_head text; v_count integer;
    v_rows text; v_flushed pg_lsn; v_has_rung boolean;
BEGIN
    
IF current_setting('transaction_isolation') || current_setting('enable_sort')
    <> 'read committedoff'
THEN
    COMMIT;
    SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    PERFORM set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'off', true), set_config('enable_hashjoin', 'off', true), set_config('enable_mergejoin', 'off', true), set_config('enable_material', 'off', true), set_config('enable_memoize', 'off', true), set_config('enable_sort', 'off', true), set_config('jit', 'off', true), set_config('max_parallel_workers_per_gather', '0', true), set_config('plan_cache_mode', 'force_generic_plan', true);
END IF;
v_rows := set_config('synchronous_commit', 'off', true)
    || pg_advisory_xact_lock(1398231629, p_board)::text;
    <<writing>>
    BEGIN
        UPDATE swarmboard.boards
        SET revision = revision + p_revisions, time = CASE WHEN manual_clock = 1 THEN time
    ELSE greatest(time, (date_part('epoch', clock_timestamp()) * 1e6)::bigint) END, changes = changes + 1
            
        WHERE id = p_board AND revision >= p_known AND NOT ((p_setup <> setup AND p_setup <> -1)
    OR (p_holds <> holds AND p_holds <> -1))
        RETURNING revision - p_revisions, time, alarm <= time, array_to_json(ARRAY[revision, floor, time, time, alarm, changes, work, releases, setup, holds]),
            positions - p_positions
        INTO v_base, v_now, v_has_rung, v_head, v_positions;
        IF v_has_rung IS NOT FALSE THEN ROLLBACK; RETURN; END IF;
        
    UPDATE swarmboard.records t SET version = CASE WHEN n.version > 9007199254740992 THEN n.version - 9007199254740992 + v_base ELSE n.version END, value = n.value,
        expires = CASE WHEN n.expires > 9007199254740992 THEN n.expires - 9007199254740992 + v_now
        WHEN n.expires > 0 THEN t.expires END, agent = n.agent, time = v_now
    FROM (SELECT *, 'entry' AS space, 9007199254740992 + place AS version FROM (SELECT place, p_puts[place][1]::text AS key, p_puts[place][2]::text AS value, p_puts[place][3]::bigint AS expected, p_puts[place][4]::bigint AS expires, p_puts[place][5]::text AS agent, p_puts[place][6]::text AS task, p_puts[place][7]::text AS reason, p_puts[place][8]::text AS reads FROM (SELECT generate_series(1, array_length(p_puts, 1)) AS place) AS places OFFSET 0) AS n) AS n
    WHERE t.ctid = (SELECT ctid FROM swarmboard.records r WHERE r.board = p_board AND r.space = n.space AND r.key = n.key)
        AND t.version = n.expected AND t.value IS NOT NULL;
    GET DIAGNOSTICS v_count = ROW_COUNT;
        IF v_count < array_length(p_puts, 1) THEN
            EXIT writing WHEN v_count = 0; ROLLBACK; reply := ''; RETURN;
        END IF;
    INSERT INTO swarmboard.log
        (board, revision, seq, type, key, task, agent, value, reason, reads, time, follows)
    SELECT p_board, v_base + revision, seq, type, key, task, agent, value, reason, reads, v_now,
        CASE WHEN p_one_agent AND (v_base + revision) % 16 BETWEEN 1 AND revision - 1
        THEN 1 END
    FROM (SELECT *, place AS revision, 0 AS seq, 'put' AS type FROM (SELECT place, p_puts[place][1]::text AS key, p_puts[place][2]::text AS value, p_puts[place][3]::bigint AS expected, p_puts[place][4]::bigint AS expires, p_puts[place][5]::text AS agent, p_puts[place][6]::text AS task, p_puts[place][7]::text AS reason, p_puts[place][8]::text AS reads FROM (SELECT generate_series(1, array_length(p_puts, 1)) AS place) AS places OFFSET 0) AS n) AS n;
        
    UPDATE swarmboard.receipts
    SET serial = p_serial, state = 'done', base = v_base, time = v_now, takes = NULL
    WHERE board = p_board AND writer = p_writer AND serial < p_serial;
    IF NOT FOUND THEN
        -- This fails, and so undoes the batch, if it is a first copy that has been overtaken.
        INSERT INTO swarmboard.receipts
        VALUES (p_board, p_writer, p_serial, 'done', v_base, v_now, NULL);
        DELETE FROM swarmboard.receipts
        WHERE p_writer % 64 = 0 AND board = p_board AND time < v_now - 604800000000;
    END IF;
        reply := format('["done",%s,%s,%s,[]]', v_head, v_base, v_now)
            || pg_notify('swarmboard_' || p_board || '_1', v_head)::text;
        COMMIT;
        v_flushed := swarmboard.flush();
        RETURN;
    END writing;
    ROLLBACK;
    SELECT format('["stale",%s,0,0,[]]', array_to_json(ARRAY[revision, floor, v_now, v_now, alarm, changes, work, releases, setup, holds])) INTO reply
    FROM swarmboard.boards WHERE id = p_board;
END $$;
CREATE PROCEDURE swarmboard.put_one(IN p_board integer, IN p_writer bigint, IN p_serial bigint, IN p_known bigint, IN p_setup bigint, IN p_holds bigint, IN p_revisions integer, IN p_positions integer, IN p_one_agent boolean, IN p_puts_key text, IN p_puts_value text, IN p_puts_expected bigint, IN p_puts_expires bigint, IN p_puts_agent text, IN p_puts_task text, IN p_puts_reason text, IN p_puts_reads text, INOUT reply text)
    LANGUAGE plpgsql
    AS $$
DECLARE
    v_base bigint; v_now bigint; v_positions bigint; v_head text; v_count integer;
    v_rows text; v_flushed pg_lsn; v_has_rung boolean;
BEGIN
    
IF current_setting('transaction_isolation') || current_setting('enable_sort')
    <> 'read committedoff'
THEN
    COMMIT;
    SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    PERFORM set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'off', true), set_config('enable_hashjoin', 'off', true), set_config('enable_mergejoin', 'off', true), set_config('enable_material', 'off', true), set_config('enable_memoize', 'off', true), set_config('enable_sort', 'off', true), set_config('jit', 'off', true), set_config('max_parallel_workers_per_gather', '0', true), set_config('plan_cache_mode', 'force_generic_plan', true);
END IF;
v_rows := set_config('synchronous_commit', 'off', true)
    || pg_advisory_xact_lock(1398231629, p_board)::text;
    <<writing>>
    BEGIN
        UPDATE swarmboard.boards
        SET revision = revision + p_revisions, time = CASE WHEN manual_clock = 1 THEN time
    ELSE greatest(time, (date_part('epoch', clock_timestamp()) * 1e6)::bigint) END, changes = changes + 1
            
        WHERE id = p_board AND revision >= p_known AND NOT ((p_setup <> setup AND p_setup <> -1)
    OR (p_holds <> holds AND p_holds <> -1))
        RETURNING revision - p_revisions, time, alarm <= time, array_to_json(ARRAY[revision, floor, time, time, alarm, changes, work, releases, setup, holds]),
            positions - p_positions
        INTO v_base, v_now, v_has_rung, v_head, v_positions;
        IF v_has_rung IS NOT FALSE THEN ROLLBACK; RETURN; END IF;
        
    UPDATE swarmboard.records t SET version = CASE WHEN n.version > 9007199254740992 THEN n.version - 9007199254740992 + v_base ELSE n.version END, value = n.value,
        expires = CASE WHEN n.expires > 9007199254740992 THEN n.expires - 9007199254740992 + v_now
        WHEN n.expires > 0 THEN t.expires END, agent = n.agent, time = v_now
    FROM (SELECT *, 'entry' AS space, 9007199254740992 + place AS version FROM (SELECT 1 AS place, p_puts_key AS key, p_puts_value AS value, p_puts_expected AS expected, p_puts_expires AS expires, p_puts_agent AS agent, p_puts_task AS task, p_puts_reason AS reason, p_puts_reads AS reads) AS n) AS n
    WHERE t.board = p_board AND t.space = n.space AND t.key = n.key
        AND t.version = n.expected AND t.value IS NOT NULL;
    EXIT writing WHEN NOT FOUND;
    INSERT INTO swarmboard.log
        (board, revision, seq, type, key, task, agent, value, reason, reads, time, follows)
    SELECT p_board, v_base + revision, seq, type, key, task, agent, value, reason, reads, v_now,
        CASE WHEN p_one_agent AND (v_base + revision) % 16 BETWEEN 1 AND revision - 1
        THEN 1 END
    FROM (SELECT *, place AS revision, 0 AS seq, 'put' AS type FROM (SELECT 1 AS place, p_puts_key AS key, p_puts_value AS value, p_puts_expected AS expected, p_puts_expires AS expires, p_puts_agent AS agent, p_puts_task AS task, p_puts_reason AS reason, p_puts_reads AS reads) AS n) AS n;
        
    UPDATE swarmboard.receipts
    SET serial = p_serial, state = 'done', base = v_base, time = v_now, takes = NULL
    WHERE board = p_board AND writer = p_writer AND serial < p_serial;
    IF NOT FOUND THEN
        -- This fails, and so undoes the batch, if it is a first copy that has been overtaken.
        INSERT INTO swarmboard.receipts
        VALUES (p_board, p_writer, p_serial, 'done', v_base, v_now, NULL);
        DELETE FROM swarmboard.receipts
        WHERE p_writer % 64 = 0 AND board = p_board AND time < v_now - 604800000000;
    END IF;
        reply := format('["done",%s,%s,%s,[]]', v_head, v_base, v_now)
            || pg_notify('swarmboard_' || p_board || '_1', v_head)::text;
        COMMIT;
        v_flushed := swarmboard.flush();
        RETURN;
    END writing;
    ROLLBACK;
    SELECT format('["stale",%s,0,0,[]]', array_to_json(ARRAY[revision, floor, v_now, v_now, alarm, changes, work, releases, setup, holds])) INTO reply
    FROM swarmboard.boards WHERE id = p_board;
END $$;
CREATE PROCEDURE swarmboard.replace_many(IN p_board integer, IN p_writer bigint, IN p_serial bigint, IN p_known bigint, IN p_setup bigint, IN p_holds bigint, IN p_revisions integer, IN p_positions integer, IN p_one_agent boolean, IN p_replaced text[], IN p_events text[], INOUT reply text)
    LANGUAGE plpgsql
    AS $$
DECLARE
    v_base bigint; v_now bigint; v_positions bigint; v_head text; v_count integer;
    v_rows text; v_flushed pg_lsn; v_has_rung boolean;
BEGIN
    
IF current_setting('transaction_isolation') || current_setting('enable_sort')
    <> 'read committedoff'
THEN
    COMMIT;
    SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    PERFORM set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'off', true), set_config('enable_hashjoin', 'off', true), set_config('enable_mergejoin', 'off', true), set_config('enable_material', 'off', true), set_config('enable_memoize', 'off', true), set_config('enable_sort', 'off', true), set_config('jit', 'off', true), set_config('max_parallel_workers_per_gather', '0', true), set_config('plan_cache_mode', 'force_generic_plan', true);
END IF;
v_rows := set_config('synchronous_commit', 'off', true)
    || pg_advisory_xact_lock(1398231629, p_board)::text;
    <<writing>>
    BEGIN
        UPDATE swarmboard.boards
        SET revision = revision + p_revisions, time = CASE WHEN manual_clock = 1 THEN time
    ELSE greatest(time, (date_part('epoch', clock_timestamp()) * 1e6)::bigint) END, changes = changes + 1
            
        WHERE id = p_board AND revision >= p_known AND NOT ((p_setup <> setup AND p_setup <> -1)
    OR (p_holds <> holds AND p_holds <> -1))
        RETURNING revision - p_revisions, time, alarm <= time, array_to_json(ARRAY[revision, floor, time, time, alarm, changes, work, releases, setup, holds]),
            positions - p_positions
        INTO v_base, v_now, v_has_rung, v_head, v_positions;
        IF v_has_rung IS NOT FALSE THEN ROLLBACK; RETURN; END IF;
        
    UPDATE swarmboard.records t SET version = CASE WHEN n.version > 9007199254740992 THEN n.version - 9007199254740992 + v_base ELSE n.version END, value = n.value,
        expires = CASE WHEN n.expires > 9007199254740992 THEN n.expires - 9007199254740992 + v_now
        WHEN n.expires > 0 THEN t.expires END, agent = n.agent, time = v_now
    FROM (SELECT place, p_replaced[place][1]::text AS space, p_replaced[place][2]::text AS key, p_replaced[place][3]::bigint AS version, p_replaced[place][4]::text AS value, p_replaced[place][5]::bigint AS expires, p_replaced[place][6]::text AS agent, p_replaced[place][7]::bigint AS expected FROM (SELECT generate_series(1, array_length(p_replaced, 1)) AS place) AS places OFFSET 0) AS n
    WHERE t.ctid = (SELECT ctid FROM swarmboard.records r WHERE r.board = p_board AND r.space = n.space AND r.key = n.key)
        AND t.version = n.expected AND t.value IS NOT NULL;
    GET DIAGNOSTICS v_count = ROW_COUNT;
        IF v_count < array_length(p_replaced, 1) THEN
            EXIT writing WHEN v_count = 0; ROLLBACK; reply := ''; RETURN;
        END IF;
    INSERT INTO swarmboard.log
        (board, revision, seq, type, key, task, agent, value, reason, reads, time, follows)
    SELECT p_board, v_base + revision, seq, type, key, task, agent, value, reason, reads, v_now,
        CASE WHEN p_one_agent AND (v_base + revision) % 16 BETWEEN 1 AND revision - 1
        THEN 1 END
    FROM (SELECT place, p_events[place][1]::int AS revision, p_events[place][2]::int AS seq, p_events[place][3]::text AS type, p_events[place][4]::text AS key, p_events[place][5]::text AS task, p_events[place][6]::text AS agent, p_events[place][7]::text AS value, p_events[place][8]::text AS reason, p_events[place][9]::text AS reads FROM (SELECT generate_series(1, array_length(p_events, 1)) AS place) AS places OFFSET 0) AS n;
        
    UPDATE swarmboard.receipts
    SET serial = p_serial, state = 'done', base = v_base, time = v_now, takes = NULL
    WHERE board = p_board AND writer = p_writer AND serial < p_serial;
    IF NOT FOUND THEN
        -- This fails, and so undoes the batch, if it is a first copy that has been overtaken.
        INSERT INTO swarmboard.receipts
        VALUES (p_board, p_writer, p_serial, 'done', v_base, v_now, NULL);
        DELETE FROM swarmboard.receipts
        WHERE p_writer % 64 = 0 AND board = p_board AND time < v_now - 604800000000;
    END IF;
        reply := format('["done",%s,%s,%s,[]]', v_head, v_base, v_now)
            || pg_notify('swarmboard_' || p_board || '_1', v_head)::text;
        COMMIT;
        v_flushed := swarmboard.flush();
        RETURN;
    END writing;
    ROLLBACK;
    SELECT format('["stale",%s,0,0,[]]', array_to_json(ARRAY[revision, floor, v_now, v_now, alarm, changes, work, releases, setup, holds])) INTO reply
    FROM swarmboard.boards WHERE id = p_board;
END $$;
CREATE PROCEDURE swarmboard.replace_one(IN p_board integer, IN p_writer bigint, IN p_serial bigint, IN p_known bigint, IN p_setup bigint, IN p_holds bigint, IN p_revisions integer, IN p_positions integer, IN p_one_agent boolean, IN p_replaced_space text, IN p_replaced_key text, IN p_replaced_version bigint, IN p_replaced_value text, IN p_replaced_expires bigint, IN p_replaced_agent text, IN p_replaced_expected bigint, IN p_events_revision integer, IN p_events_seq integer, IN p_events_type text, IN p_events_key text, IN p_events_task text, IN p_events_agent text, IN p_events_value text, IN p_events_reason text, IN p_events_reads text, INOUT reply text)
    LANGUAGE plpgsql
    AS $$
DECLARE
    v_base bigint; v_now bigint; v_positions bigint; v_head text; v_count integer;
    v_rows text; v_flushed pg_lsn; v_has_rung boolean;
BEGIN
    
IF current_setting('transaction_isolation') || current_setting('enable_sort')
    <> 'read committedoff'
THEN
    COMMIT;
    SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    PERFORM set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'off', true), set_config('enable_hashjoin', 'off', true), set_config('enable_mergejoin', 'off', true), set_config('enable_material', 'off', true), set_config('enable_memoize', 'off', true), set_config('enable_sort', 'off', true), set_config('jit', 'off', true), set_config('max_parallel_workers_per_gather', '0', true), set_config('plan_cache_mode', 'force_generic_plan', true);
END IF;
v_rows := set_config('synchronous_commit', 'off', true)
    || pg_advisory_xact_lock(1398231629, p_board)::text;
    <<writing>>
    BEGIN
        UPDATE swarmboard.boards
        SET revision = revision + p_revisions, time = CASE WHEN manual_clock = 1 THEN time
    ELSE greatest(time, (date_part('epoch', clock_timestamp()) * 1e6)::bigint) END, changes = changes + 1
            
        WHERE id = p_board AND revision >= p_known AND NOT ((p_setup <> setup AND p_setup <> -1)
    OR (p_holds <> holds AND p_holds <> -1))
        RETURNING revision - p_revisions, time, alarm <= time, array_to_json(ARRAY[revision, floor, time, time, alarm, changes, work, releases, setup, holds]),
            positions - p_positions
        INTO v_base, v_now, v_has_rung, v_head, v_positions;
        IF v_has_rung IS NOT FALSE THEN ROLLBACK; RETURN; END IF;
        
    UPDATE swarmboard.records t SET version = CASE WHEN n.version > 9007199254740992 THEN n.version - 9007199254740992 + v_base ELSE n.version END, value = n.value,
        expires = CASE WHEN n.expires > 9007199254740992 THEN n.expires - 9007199254740992 + v_now
        WHEN n.expires > 0 THEN t.expires END, agent = n.agent, time = v_now
    FROM (SELECT 1 AS place, p_replaced_space AS space, p_replaced_key AS key, p_replaced_version AS version, p_replaced_value AS value, p_replaced_expires AS expires, p_replaced_agent AS agent, p_replaced_expected AS expected) AS n
    WHERE t.board = p_board AND t.space = n.space AND t.key = n.key
        AND t.version = n.expected AND t.value IS NOT NULL;
    EXIT writing WHEN NOT FOUND;
    INSERT INTO swarmboard.log
        (board, revision, seq, type, key, task, agent, value, reason, reads, time, follows)
    SELECT p_board, v_base + revision, seq, type, key, task, agent, value, reason, reads, v_now,
        CASE WHEN p_one_agent AND (v_base + revision) % 16 BETWEEN 1 AND revision - 1
        THEN 1 END
    FROM (SELECT 1 AS place, p_events_revision AS revision, p_events_seq AS seq, p_events_type AS type, p_events_key AS key, p_events_task AS task, p_events_agent AS agent, p_events_value AS value, p_events_reason AS reason, p_events_reads AS reads) AS n;
        
    UPDATE swarmboard.receipts
    SET serial = p_serial, state = 'done', base = v_base, time = v_now, takes = NULL
    WHERE board = p_board AND writer = p_writer AND serial < p_serial;
    IF NOT FOUND THEN
        -- This fails, and so undoes the batch, if it is a first copy that has been overtaken.
        INSERT INTO swarmboard.receipts
        VALUES (p_board, p_writer, p_serial, 'done', v_base, v_now, NULL);
        DELETE FROM swarmboard.receipts
        WHERE p_writer % 64 = 0 AND board = p_board AND time < v_now - 604800000000;
    END IF;
        reply := format('["done",%s,%s,%s,[]]', v_head, v_base, v_now)
            || pg_notify('swarmboard_' || p_board || '_1', v_head)::text;
        COMMIT;
        v_flushed := swarmboard.flush();
        RETURN;
    END writing;
    ROLLBACK;
    SELECT format('["stale",%s,0,0,[]]', array_to_json(ARRAY[revision, floor, v_now, v_now, alarm, changes, work, releases, setup, holds])) INTO reply
    FROM swarmboard.boards WHERE id = p_board;
END $$;
CREATE TABLE swarmboard.boards (
    id integer NOT NULL,
    name text NOT NULL COLLATE pg_catalog."C",
    revision bigint DEFAULT 0 NOT NULL,
    floor bigint DEFAULT 0 NOT NULL,
    "time" bigint DEFAULT 0 NOT NULL,
    alarm bigint DEFAULT '9007199254740991'::bigint NOT NULL,
    changes bigint DEFAULT 0 NOT NULL,
    work bigint DEFAULT 0 NOT NULL,
    releases bigint DEFAULT 0 NOT NULL,
    setup bigint DEFAULT 0 NOT NULL,
    holds bigint DEFAULT 0 NOT NULL,
    positions bigint DEFAULT 0 NOT NULL,
    reopened bigint DEFAULT 0 NOT NULL,
    manual_clock integer DEFAULT 0 NOT NULL
)
WITH (fillfactor='20');
ALTER TABLE swarmboard.boards ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME swarmboard.boards_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE swarmboard.records (
    board integer NOT NULL,
    version bigint NOT NULL,
    expires bigint,
    "time" bigint NOT NULL,
    space text NOT NULL COLLATE pg_catalog."C",
    key text NOT NULL COLLATE pg_catalog."C",
    agent text NOT NULL COLLATE pg_catalog."C",
    value text
)
WITH (fillfactor='85');
ALTER TABLE ONLY swarmboard.records ALTER COLUMN value SET COMPRESSION lz4;
CREATE VIEW swarmboard.entries AS
 SELECT b.name AS board,
    r.key,
    swarmboard.as_jsonb(r.value) AS value,
    r.version,
    r.agent,
    to_timestamp((((r."time")::numeric / '1000000'::numeric))::double precision) AS "time",
    to_timestamp((((r.expires)::numeric / '1000000'::numeric))::double precision) AS expires
   FROM (swarmboard.records r
     JOIN swarmboard.boards b ON ((b.id = r.board)))
  WHERE ((r.space = 'entry'::text) AND (r.value IS NOT NULL));
CREATE TABLE swarmboard.log (
    board integer NOT NULL,
    seq integer NOT NULL,
    revision bigint NOT NULL,
    "time" bigint NOT NULL,
    type text NOT NULL COLLATE pg_catalog."C",
    key text COLLATE pg_catalog."C",
    task text COLLATE pg_catalog."C",
    agent text NOT NULL COLLATE pg_catalog."C",
    reason text,
    reads text,
    follows integer,
    in_run integer,
    recent integer,
    value text
);
ALTER TABLE ONLY swarmboard.log ALTER COLUMN value SET COMPRESSION lz4;
CREATE VIEW swarmboard.events AS
 SELECT b.name AS board,
    l.revision,
    l.seq,
    l.type,
    l.key,
    l.task,
    l.agent,
    to_timestamp((((l."time")::numeric / '1000000'::numeric))::double precision) AS "time",
    swarmboard.as_jsonb(l.value) AS value,
    l.reason
   FROM (swarmboard.log l
     JOIN swarmboard.boards b ON ((b.id = l.board)))
  WHERE (l.revision >= b.floor);
CREATE TABLE swarmboard.format (
    version integer NOT NULL
);
CREATE VIEW swarmboard.heads AS
 SELECT boards.id,
    boards.name,
    boards.revision,
    boards.floor,
    boards."time",
    boards.alarm,
    boards.changes,
    boards.work,
    boards.releases,
    boards.setup,
    boards.holds,
    boards.positions,
    boards.reopened,
    boards.manual_clock
   FROM swarmboard.boards;
CREATE VIEW swarmboard.keyed_log AS
 SELECT log.board,
    log.seq,
    log.revision,
    log."time",
    log.type,
    log.key,
    log.task,
    log.agent,
    log.reason,
    log.reads,
    log.follows,
    log.in_run,
    log.recent,
    log.value
   FROM swarmboard.log;
CREATE TABLE swarmboard.receipts (
    board integer NOT NULL,
    writer bigint NOT NULL,
    serial bigint NOT NULL,
    state text NOT NULL,
    base bigint NOT NULL,
    "time" bigint NOT NULL,
    takes bigint[]
)
WITH (fillfactor='50');
CREATE TABLE swarmboard.task_rows (
    board integer NOT NULL,
    priority integer NOT NULL,
    attempts integer NOT NULL,
    gate integer NOT NULL,
    "position" bigint NOT NULL,
    version bigint NOT NULL,
    claim bigint,
    expires bigint,
    created bigint NOT NULL,
    updated bigint NOT NULL,
    posted bigint,
    posted_seq integer,
    id text NOT NULL COLLATE pg_catalog."C",
    kind text NOT NULL COLLATE pg_catalog."C",
    status text NOT NULL COLLATE pg_catalog."C",
    agent text COLLATE pg_catalog."C",
    root text COLLATE pg_catalog."C",
    detail text NOT NULL,
    context text NOT NULL,
    result text
)
WITH (autovacuum_vacuum_scale_factor='0.01', autovacuum_vacuum_cost_delay='0', vacuum_index_cleanup='on');
ALTER TABLE ONLY swarmboard.task_rows ALTER COLUMN context SET COMPRESSION lz4;
ALTER TABLE ONLY swarmboard.task_rows ALTER COLUMN result SET COMPRESSION lz4;
CREATE VIEW swarmboard.tasks AS
 SELECT b.name AS board,
    t.id,
    t.kind,
    t.status,
    t.agent,
    t.priority,
    t.attempts,
    swarmboard.as_jsonb(t.context) AS context,
    swarmboard.as_jsonb(t.result) AS result,
    (swarmboard.as_jsonb(t.detail) ->> 'error'::text) AS error,
    (swarmboard.as_jsonb(t.detail) ->> 'parent'::text) AS parent,
    COALESCE(t.root, t.id) AS root,
    to_timestamp((((t.created)::numeric / '1000000'::numeric))::double precision) AS created,
    to_timestamp((((t.updated)::numeric / '1000000'::numeric))::double precision) AS updated
   FROM (swarmboard.task_rows t
     JOIN swarmboard.boards b ON ((b.id = t.board)));
INSERT INTO swarmboard.boards OVERRIDING SYSTEM VALUE VALUES (1, 'default', 22, 0, 1799078265856417, 1799078266835025, 24, 6, 0, 2357519804919914, 3413452675236364, 5, 18, 0);
INSERT INTO swarmboard.boards OVERRIDING SYSTEM VALUE VALUES (2, 'second', 1, 0, 1799078265867019, 9007199254740991, 1, 0, 0, 0, 0, 0, 0, 0);
INSERT INTO swarmboard.format VALUES (1);
INSERT INTO swarmboard.log VALUES (1, 0, 1, 1799078265828215, 'schema.set', 'plan', NULL, 'author', NULL, NULL, NULL, NULL, NULL, '{"type":"object"}');
INSERT INTO swarmboard.log VALUES (1, 0, 2, 1799078265830488, 'put', 'plan', NULL, 'author', NULL, NULL, NULL, NULL, NULL, '{"draft":true}');
INSERT INTO swarmboard.log VALUES (1, 0, 3, 1799078265832414, 'put', 'plan', NULL, 'author', 'final', NULL, NULL, NULL, NULL, '{"z":"é\u0000''","a":1180591620717411303424}');
INSERT INTO swarmboard.log VALUES (1, 0, 4, 1799078265833248, 'put', 'gone', NULL, 'author', NULL, NULL, NULL, NULL, NULL, '1');
INSERT INTO swarmboard.log VALUES (1, 0, 5, 1799078265834185, 'delete', 'gone', NULL, 'author', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO swarmboard.log VALUES (1, 0, 6, 1799078265835025, 'put', 'brief', NULL, 'author', NULL, NULL, NULL, NULL, NULL, '1');
INSERT INTO swarmboard.log VALUES (1, 0, 7, 1799078265836672, 'append', 'chat//000000000001', NULL, 'author', NULL, NULL, NULL, NULL, NULL, '"one"');
INSERT INTO swarmboard.log VALUES (1, 1, 7, 1799078265836672, 'append', 'chat//000000000002', NULL, 'author', NULL, NULL, NULL, NULL, NULL, '"two"');
INSERT INTO swarmboard.log VALUES (1, 2, 7, 1799078265836672, 'append', 'chat//000000000003', NULL, 'author', NULL, NULL, NULL, NULL, NULL, '"dropped"');
INSERT INTO swarmboard.log VALUES (1, 0, 8, 1799078265837996, 'truncate', 'chat', NULL, 'author', NULL, NULL, NULL, NULL, NULL, '2');
INSERT INTO swarmboard.log VALUES (1, 0, 9, 1799078265838461, 'subscription.added', 'inbox', NULL, 'author', NULL, NULL, NULL, NULL, NULL, '{"name":"on-inbox:inbox","kind":"on-inbox"}');
INSERT INTO swarmboard.log VALUES (1, 0, 10, 1799078265841360, 'lock.acquired', 'code', NULL, 'author', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO swarmboard.log VALUES (1, 0, 11, 1799078265841983, 'task.posted', NULL, 'done', 'author', NULL, NULL, NULL, NULL, NULL, '{"kind":"write","context":{"n":1}}');
INSERT INTO swarmboard.log VALUES (1, 0, 12, 1799078265843571, 'task.claimed', NULL, 'done', 'author', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO swarmboard.log VALUES (1, 0, 13, 1799078265846503, 'task.completed', NULL, 'done', 'author', NULL, NULL, NULL, NULL, NULL, '{"result":"result"}');
INSERT INTO swarmboard.log VALUES (1, 0, 14, 1799078265847682, 'task.posted', NULL, 'running', 'author', NULL, NULL, NULL, NULL, NULL, '{"kind":"write","context":{}}');
INSERT INTO swarmboard.log VALUES (1, 0, 15, 1799078265848591, 'task.posted', NULL, 'queued', 'author', NULL, NULL, NULL, NULL, NULL, '{"kind":"write","context":{}}');
INSERT INTO swarmboard.log VALUES (1, 0, 16, 1799078265850512, 'task.posted', NULL, 'dependent', 'author', NULL, NULL, NULL, NULL, NULL, '{"kind":"review","context":{}}');
INSERT INTO swarmboard.log VALUES (1, 0, 17, 1799078265852495, 'task.claimed', NULL, 'running', 'author', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO swarmboard.log VALUES (1, 0, 18, 1799078265853628, 'put', 'token', NULL, 'author', NULL, NULL, NULL, NULL, NULL, '"17:running"');
INSERT INTO swarmboard.log VALUES (1, 0, 19, 1799078265854135, 'task.posted', NULL, 'asking', 'author', NULL, NULL, NULL, NULL, NULL, '{"kind":"deploy","context":{}}');
INSERT INTO swarmboard.log VALUES (1, 0, 20, 1799078265854614, 'task.claimed', NULL, 'asking', 'author', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO swarmboard.log VALUES (1, 0, 21, 1799078265855357, 'once', NULL, 'asking', 'author', NULL, NULL, NULL, NULL, NULL, '{"name":"estimate","result":42}');
INSERT INTO swarmboard.log VALUES (1, 0, 22, 1799078265856417, 'task.asked', NULL, 'asking', 'author', NULL, NULL, NULL, NULL, NULL, '{"id":"664408cf5a102828a849669","question":"Go ahead?","details":null,"schema":{"type":"boolean"}}');
INSERT INTO swarmboard.log VALUES (2, 0, 1, 1799078265867019, 'put', 'plan', NULL, 'author', NULL, NULL, NULL, NULL, NULL, '"of another board"');
INSERT INTO swarmboard.receipts VALUES (1, 8263841976418376421, 24, 'done', 21, 1799078265856417, NULL);
INSERT INTO swarmboard.receipts VALUES (2, 6762976624143891337, 1, 'done', 0, 1799078265867019, NULL);
INSERT INTO swarmboard.records VALUES (1, 1, NULL, 1799078265828215, 'schema', 'plan', 'author', '{"type":"object"}');
INSERT INTO swarmboard.records VALUES (1, 3, NULL, 1799078265832414, 'entry', 'plan', 'author', '{"z":"é\u0000''","a":1180591620717411303424}');
INSERT INTO swarmboard.records VALUES (1, 5, NULL, 1799078265834185, 'entry', 'gone', 'author', NULL);
INSERT INTO swarmboard.records VALUES (1, 6, 1799078266835025, 1799078265835025, 'entry', 'brief', 'author', '1');
INSERT INTO swarmboard.records VALUES (1, 8, NULL, 1799078265837996, 'stream', 'chat', 'author', '2');
INSERT INTO swarmboard.records VALUES (1, -3238638790625849, NULL, 1799078265840201, 'subscription', 'inbox', 'author', '{"on-inbox:inbox":{"kind":"on-inbox"}}');
INSERT INTO swarmboard.records VALUES (1, 10, 4637318265841360, 1799078265841360, 'lock', 'code', 'author', 'null');
INSERT INTO swarmboard.records VALUES (1, -720313321645315, NULL, 1799078265847682, 'serial', '5:=line/1', 'author', '"running"');
INSERT INTO swarmboard.records VALUES (1, -3523731718873850, NULL, 1799078265848591, 'serial', '5:=line/2', 'author', '"queued"');
INSERT INTO swarmboard.records VALUES (1, -3523731718873850, NULL, 1799078265848591, 'serial', '5:=line', 'author', '[1,2]');
INSERT INTO swarmboard.records VALUES (1, 16, NULL, 1799078265850512, 'needs', 'dependent', 'author', '["running"]');
INSERT INTO swarmboard.records VALUES (1, 16, NULL, 1799078265850512, 'dependent', '7:running/dependent', 'author', '"dependent"');
INSERT INTO swarmboard.records VALUES (1, 18, NULL, 1799078265853628, 'entry', 'token', 'author', '"17:running"');
INSERT INTO swarmboard.records VALUES (1, 21, NULL, 1799078265855357, 'memo', '6:asking/once/estimate', 'author', '{"value":42,"reads":{"snapshot":20},"claim":20}');
INSERT INTO swarmboard.records VALUES (1, 22, NULL, 1799078265856417, 'question', '664408cf5a102828a849669', 'author', '{"question":"Go ahead?","details":null,"schema":{"type":"boolean"},"task":"asking","key":"6:asking/ask/0","memo":{"reads":{"snapshot":20},"basis":"7a2241d85c09e6915f935fcf1fdf9f09","claim":20}}');
INSERT INTO swarmboard.records VALUES (2, 1, NULL, 1799078265867019, 'entry', 'plan', 'author', '"of another board"');
INSERT INTO swarmboard.task_rows VALUES (1, 0, 1, 0, 1, 13, 12, NULL, 1799078265841983, 1799078265846503, NULL, NULL, 'done', 'write', 'COMPLETED', 'author', NULL, '{}', '{"n":1}', '"result"');
INSERT INTO swarmboard.task_rows VALUES (1, 0, 0, 0, 3, 15, NULL, NULL, 1799078265848591, 1799078265848591, NULL, NULL, 'queued', 'write', 'WAITING', NULL, NULL, '{"serial":"=line","place":2,"queued":true}', '{}', NULL);
INSERT INTO swarmboard.task_rows VALUES (1, 0, 0, 0, 4, 16, NULL, NULL, 1799078265850512, 1799078265850512, NULL, NULL, 'dependent', 'review', 'WAITING', NULL, NULL, '{"has_dependencies":true,"unmet":1}', '{}', NULL);
INSERT INTO swarmboard.task_rows VALUES (1, 0, 1, 0, 2, 17, 17, 4637318265852495, 1799078265847682, 1799078265852495, NULL, NULL, 'running', 'write', 'RUNNING', 'author', NULL, '{"has_dependents":true,"serial":"=line","place":1}', '{}', NULL);
INSERT INTO swarmboard.task_rows VALUES (1, 0, 0, 0, 5, 22, 20, NULL, 1799078265854135, 1799078265856417, NULL, NULL, 'asking', 'deploy', 'WAITING', NULL, NULL, '{"has_memos":true,"question":"664408cf5a102828a849669"}', '{}', NULL);
SELECT pg_catalog.setval('swarmboard.boards_id_seq', 2, true);
ALTER TABLE ONLY swarmboard.boards
    ADD CONSTRAINT boards_name_key UNIQUE (name);
ALTER TABLE ONLY swarmboard.boards
    ADD CONSTRAINT boards_pkey PRIMARY KEY (id);
ALTER TABLE ONLY swarmboard.log
    ADD CONSTRAINT log_pkey PRIMARY KEY (board, revision, seq);
ALTER TABLE ONLY swarmboard.receipts
    ADD CONSTRAINT receipts_pkey PRIMARY KEY (board, writer);
ALTER TABLE ONLY swarmboard.records
    ADD CONSTRAINT records_pkey PRIMARY KEY (board, space, key);
ALTER TABLE ONLY swarmboard.task_rows
    ADD CONSTRAINT task_rows_pkey PRIMARY KEY (board, id) WITH (fillfactor='50');
CREATE INDEX log_by_agent ON swarmboard.log USING btree (board, agent, revision) WHERE ((seq = 0) AND (follows IS NULL));
CREATE INDEX log_by_key ON swarmboard.log USING btree (board, key, revision) WHERE (key IS NOT NULL);
CREATE INDEX log_by_task ON swarmboard.log USING btree (board, task, revision) WHERE ((task IS NOT NULL) AND (in_run IS NULL));
CREATE INDEX log_by_type ON swarmboard.log USING btree (board, type, revision, seq) WHERE ((type <> 'put'::text) AND (type <> 'append'::text) AND (type <> 'task.posted'::text) AND (type <> 'task.claimed'::text) AND (type <> 'task.completed'::text) AND (type <> 'once'::text));
CREATE INDEX records_by_expiry ON swarmboard.records USING btree (board, expires) WHERE (expires IS NOT NULL);
CREATE INDEX tasks_by_expiry ON swarmboard.task_rows USING btree (board, (
CASE
    WHEN ((attempts > 0) OR (gate = 2)) THEN 1
    ELSE 0
END), expires) WHERE (expires IS NOT NULL);
CREATE INDEX tasks_by_root ON swarmboard.task_rows USING btree (board, root, "position") WHERE (root IS NOT NULL);
CREATE INDEX tasks_by_status ON swarmboard.task_rows USING btree (board, status, kind, "position") WHERE (("position" > 0) AND (status <> 'RUNNING'::text) AND ((status <> 'PENDING'::text) OR (expires IS NOT NULL) OR (priority <> 0)));
CREATE INDEX tasks_ready ON swarmboard.task_rows USING btree (board, kind, priority DESC, "position") WHERE ((status = 'PENDING'::text) AND (expires IS NULL));
