-- The demo's tables and its flow. The demo runs this script each time it starts.

CREATE TABLE IF NOT EXISTS trips (
    trip_id      integer PRIMARY KEY,
    started_at   timestamp NOT NULL,
    seconds      integer NOT NULL,
    from_station text NOT NULL,
    to_station   text NOT NULL,
    bike         text NOT NULL,
    rider        text NOT NULL
);
CREATE TABLE IF NOT EXISTS stations (name text PRIMARY KEY, opened date, departures integer);
CREATE TABLE IF NOT EXISTS daily_summary (
    day date PRIMARY KEY, trips integer, by_members integer, seconds integer
);
CREATE TABLE IF NOT EXISTS report (
    day date PRIMARY KEY, trips integer, members_pct integer, mean_minutes real, stations integer
);

-- A stream holds the rows that were added to a table since it was last consumed.
CREATE STREAM IF NOT EXISTS new_trips ON TABLE trips APPEND_ONLY = TRUE;

-- A file in the inbox starts the flow. COPY INTO loads each file once.
CREATE TASK IF NOT EXISTS load_trips EVENT = new_files AS
COPY INTO trips FROM @inbox;

-- A body is one transaction, so no reader finds this table empty.
CREATE TASK IF NOT EXISTS refresh_stations AFTER load_trips AS
BEGIN
    DELETE FROM stations;
    INSERT INTO stations
    SELECT from_station, date(min(started_at)), count(*) FROM trips GROUP BY from_station;
END;

-- Reading the stream consumes it in the same transaction, so each trip is added exactly once.
CREATE TASK IF NOT EXISTS summarise_days AFTER load_trips
WHEN SYSTEM$STREAM_HAS_DATA('new_trips') AS
INSERT INTO daily_summary
SELECT date(started_at), count(*), count(*) FILTER (WHERE rider = 'member'), sum(seconds)
FROM new_trips
GROUP BY 1
ON CONFLICT (day) DO UPDATE SET
    trips = trips + excluded.trips,
    by_members = by_members + excluded.by_members,
    seconds = seconds + excluded.seconds;

-- Runs once both branches have succeeded.
CREATE TASK IF NOT EXISTS publish AFTER refresh_stations, summarise_days AS
BEGIN
    DELETE FROM report;
    INSERT INTO report
    SELECT day, trips, 100 * by_members / trips, round(seconds / 60.0 / trips, 1),
           (SELECT count(*) FROM stations WHERE opened <= day)
    FROM daily_summary;
END;

-- The file appears whole, so a reader never finds half a report.
CREATE TASK IF NOT EXISTS export_report AFTER publish AS
COPY INTO @reports/report.csv FROM (SELECT * FROM report ORDER BY day) OVERWRITE = TRUE;
