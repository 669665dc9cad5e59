// Posts an answer to the gateway. With .NET 10: dotnet run Publish.cs [ADDRESS]
#:property PublishAot=false

using System.Net.Http.Json;
using System.Text.Json.Nodes;

var gateway = args.Length > 0 ? args[0] : "http://127.0.0.1:8000";
using var http = new HttpClient();
if (Environment.GetEnvironmentVariable("LEARNSTREAM_TOKEN") is { } token)
    http.DefaultRequestHeaders.Authorization = new("Bearer", token);

var answer = new
{
    type = "response",
    event_id = Guid.NewGuid(), // Post this same object again if you ever retry.
    student_id = "ada",
    timestamp = DateTimeOffset.UtcNow,
    item = "p12",
    skills = new[] { "slope" },
    correct = true,
};
using var reply = await http.PostAsJsonAsync($"{gateway}/v1/events?sent_at={DateTime.UtcNow:O}", answer);
var body = await reply.Content.ReadAsStringAsync();
if (!reply.IsSuccessStatusCode)
    throw new HttpRequestException($"{(int)reply.StatusCode}: {body}");

var result = JsonNode.Parse(body)!["results"]![0]!;
if ((string?)result["status"] == "rejected")
    throw new InvalidOperationException((string?)result["cause"]);

// An applied event comes with its prediction, a duplicate with the state, a pending one with neither.
var latest = result["outputs"]?.AsArray().FirstOrDefault() ?? result["state"];
Console.WriteLine($"{result["status"]} {latest?["skills"]?["slope"]?.ToJsonString()}");
