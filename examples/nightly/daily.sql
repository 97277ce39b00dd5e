SELECT day, account_id, count(*) AS events, sum(amount) AS amount
FROM events
WHERE day = DATE '${day}'
GROUP BY day, account_id
