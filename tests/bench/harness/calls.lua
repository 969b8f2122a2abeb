-- A wrk script for `echo` calls: each has its own id and text, and each reply is checked.
-- It runs on one thread. wrk.py describes the arguments.

local ffi = require("ffi")
ffi.cdef([[
  typedef struct { long seconds, nanoseconds; } timespec;
  int clock_gettime(int clock, timespec *time);
  int getpid(void);
  int kill(int pid, int signal);
]])
local CLOCK_MONOTONIC, SIGINT = 1, 2

local time = ffi.new("timespec")
local function now()
  ffi.C.clock_gettime(CLOCK_MONOTONIC, time)
  return tonumber(time.seconds) + tonumber(time.nanoseconds) / 1e9
end

local parts, sessions, awaited = {}, {}, {}
local padding, first_id, most, seconds, is_fixed, started
local sent, answered, is_over = 0, 0, false
local is_trial = true

-- What done() reads from the thread has to be global.
wrong, elapsed = "", 0

local function read(path)
  local file = assert(io.open(path, "rb"))
  local text = file:read("*a")
  file:close()
  return text
end

function init(args)
  for part in read(args[1] .. "/request"):gmatch("[^@]+") do
    parts[#parts + 1] = part
  end
  for session in read(args[1] .. "/sessions"):gmatch("([^\n]*)\n") do
    sessions[#sessions + 1] = session
  end
  padding = read(args[1] .. "/padding")
  first_id, most, seconds = tonumber(args[2]), tonumber(args[3]), tonumber(args[4])
  is_fixed = args[5] == "fixed"
end

local function format_request(id, session)
  return parts[1] .. session .. parts[2] .. id .. parts[3] .. id .. parts[4]
end

function request()
  -- wrk asks for one request to check its syntax, and does not send it.
  if is_trial then
    is_trial = false
    return format_request(first_id, sessions[1])
  end
  -- At the end connections fall silent, so that no call is paid for and left uncounted.
  if is_over then
    return ""
  end
  local id = string.format("%d", first_id + sent)
  started = started or now()
  awaited[id], sent = true, sent + 1
  is_over = sent == most or now() - started >= seconds
  return format_request(id, sessions[sent % #sessions + 1])
end

local function is_right(body)
  if is_fixed then
    return body:find('"text":"floor"', 1, true)
  end
  local id = body:match('"id":(%d+)')
  if not awaited[id] then
    return false
  end
  awaited[id] = nil
  return body:find('"text":"' .. id .. padding .. '"', 1, true)
end

function response(status, _, body)
  answered = answered + 1
  if status ~= 200 or not is_right(body) then
    wrong = status .. " " .. body:sub(1, 300)
  end
  if is_over and answered == sent then
    elapsed = now() - started
    ffi.C.kill(ffi.C.getpid(), SIGINT)
  end
end

local worker

function setup(thread)
  worker = thread
end

function done(summary, latency)
  local errors = summary.errors
  local failures = errors.connect + errors.read + errors.write + errors.timeout
  print("RESULT", summary.requests, worker:get("elapsed"), latency:percentile(50),
    latency:percentile(99), failures, worker:get("wrong"))
end
